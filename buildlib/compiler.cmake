# Language, warnings and sanitizers for every target.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE DVERBS_VERSION="${PROJECT_VERSION}")
add_compile_options(
	-Wall -Wextra -Wshadow -Wundef -Wvla -Wformat=2 -Wwrite-strings -Wpointer-arith
	-Wstrict-prototypes -Wmissing-prototypes -Wold-style-definition
	-Wno-gnu-variable-sized-type-not-at-end # the kernel's structs end in driver_data[]
	-Wno-unused-parameter) # callbacks take what their ABI dictates

if(DVERBS_WERROR)
	add_compile_options(-Werror)
endif()

if(DVERBS_SANITIZE)
	add_compile_options(-fsanitize=${DVERBS_SANITIZE} -fno-sanitize-recover=all
		-fno-omit-frame-pointer)
	add_link_options(-fsanitize=${DVERBS_SANITIZE})
endif()

# gcc warns that ThreadSanitizer cannot see a fence. Ours order memory between processes, which it
# does not follow anyway.
if(DVERBS_SANITIZE MATCHES "thread" AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
	add_compile_options(-Wno-tsan)
endif()
