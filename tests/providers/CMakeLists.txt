add_subdirectory(common)
add_subdirectory(differential)
add_subdirectory(efa)
add_subdirectory(mlx5)
