add_subdirectory(datapath)
add_subdirectory(link)
