add_subdirectory(abi)
add_subdirectory(arch)
add_subdirectory(docs)
add_subdirectory(install)
