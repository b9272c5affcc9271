# UCX on a simulated ConnectX, under --strict: Debian's 1.13, and 1.22 from conda-forge. One program
# serves both, as they share an ABI.

pkg_check_modules(UCX REQUIRED IMPORTED_TARGET ucx)
dverbs_test_program(interop-ucx SOURCES ucx.c LIBRARIES PkgConfig::UCX)

set(ucx_1.13 "")
set(ucx_1.22 LD_LIBRARY_PATH=${DVERBS_PEERS}/mpi/lib "PATH=${DVERBS_PEERS}/mpi/bin:$ENV{PATH}")

# RC sets its connections up over UD, which `:aux` keeps from carrying data.
set(tls_rc_mlx5 rc_mlx5,ud_mlx5:aux)
set(tls_rc_verbs rc_verbs,ud_verbs:aux)
set(tls_dc_mlx5 dc_mlx5)
set(tls_ud_mlx5 ud_mlx5)

function(ucx_test name profile transport)
	foreach(release 1.13 1.22)
		foreach(provider stock dverbs)
			dverbs_add_test(interop.ucx-${release}.${provider}.${name} LABEL interop ${ARGN}
				SIM ${profile},${profile} PROVIDER ${provider}
				ENV ${ucx_${release}} UCX_TLS=${tls_${transport}} EXPECT_UCX=${release}
					EXPECT_TRANSPORT=${transport}/mlx5_0:1
					UCX_IB_ROCE_REACHABILITY_MODE=all UCX_WARN_UNUSED_ENV_VARS=n)
		endforeach()
	endforeach()
endfunction()

set(checked COMMAND ${DVERBS_ISOLATED} $<TARGET_FILE:interop-ucx>)
foreach(transport rc_mlx5 dc_mlx5 ud_mlx5 rc_verbs)
	ucx_test(${transport} mlx5 ${transport} STRICT ${checked})
endforeach()
ucx_test(rc_mlx5_roce mlx5-roce rc_mlx5 ${checked})
ucx_test(perftest mlx5 dc_mlx5
	COMMAND ${DVERBS_PAIR} ucx_perftest -t am_lat -x dc_mlx5 -d mlx5_0:1 -n 100 -w 10)
