add_subdirectory(common)
add_subdirectory(efa)
add_subdirectory(mlx5)
add_subdirectory(common/preload)
