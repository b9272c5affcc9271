include(support/functions.cmake)
add_subdirectory(support)

file(GLOB areas CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(TRANSFORM areas REPLACE "/CMakeLists.txt" "")
list(REMOVE_ITEM areas support)
foreach(area ${areas})
	add_subdirectory(${area})
endforeach()
