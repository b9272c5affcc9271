add_subdirectory(direct)
add_subdirectory(link)
