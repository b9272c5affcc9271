add_subdirectory(direct)
