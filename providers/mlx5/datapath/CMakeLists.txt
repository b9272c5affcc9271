set(variant_sources poll.c poll_ex.c post_send.c recv.c wr.c)
target_sources(mlx5 PRIVATE ${variant_sources} cqe.c doorbell.c send.c srq_list.c stall.c umr.c)

# variant.h says why these are compiled twice.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
	add_library(mlx5-movbe OBJECT ${variant_sources})
	target_compile_options(mlx5-movbe PRIVATE -mmovbe -mssse3 $<TARGET_PROPERTY:mlx5,COMPILE_OPTIONS>)
	target_link_libraries(mlx5-movbe PRIVATE provider-common PkgConfig::IBVERBS)
	target_compile_definitions(mlx5-movbe PRIVATE IN_MOVBE_VARIANT)
	target_compile_definitions(mlx5 PRIVATE HAS_MOVBE_VARIANT)
	target_sources(mlx5 PRIVATE $<TARGET_OBJECTS:mlx5-movbe>)
endif()
