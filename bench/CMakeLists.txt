add_subdirectory(datapath)
