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

# on_nic.sh explains WORK.
function(ucx_test name profile transport)
	cmake_parse_arguments(PARSE_ARGV 3 ARG "" "" "WORK;OPTIONS;COMMAND")
	list(JOIN ARG_WORK " " work)
	foreach(release 1.13 1.22)
		foreach(provider stock dverbs)
			set(test interop.ucx-${release}.${provider}.${name})
			add_test(NAME ${test} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/on_nic.sh 0 "send ${work}"
				--sim ${profile},${profile} --provider ${provider} ${ARG_OPTIONS} --
				env ${ucx_${release}} UCX_TLS=${tls_${transport}} EXPECT_UCX=${release}
				EXPECT_TRANSPORT=${transport}/mlx5_0:1 ${ARG_COMMAND})
			set_tests_properties(${test} PROPERTIES TIMEOUT 120 LABELS interop
				ENVIRONMENT DVERBS=$<TARGET_FILE:dverbs-command>)
		endforeach()
	endforeach()
endfunction()

set(checked COMMAND ${DVERBS_ISOLATED} $<TARGET_FILE:interop-ucx>)
set(on_device write read masked_cmp_swap masked_fetch_add CREATE_QP CREATE_RMP)
ucx_test(rc_mlx5 mlx5 rc_mlx5 OPTIONS --strict WORK ${on_device} ${checked})
ucx_test(dc_mlx5 mlx5 dc_mlx5 OPTIONS --strict WORK ${on_device} CREATE_DCT ${checked})
ucx_test(dc_mlx5_cx7 mlx5-cx7 dc_mlx5 OPTIONS --seed 1 WORK ${on_device} CREATE_DCT ${checked})
foreach(transport ud_mlx5 rc_verbs)
	ucx_test(${transport} mlx5 ${transport} OPTIONS --strict ${checked})
endforeach()
ucx_test(rc_mlx5_roce mlx5-roce rc_mlx5 WORK ${on_device} ${checked})
ucx_test(perftest mlx5 dc_mlx5
	COMMAND ${DVERBS_PAIR} ucx_perftest -t am_lat -x dc_mlx5 -d mlx5_0:1 -n 100 -w 10)
