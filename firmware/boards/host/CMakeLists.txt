# The firmware for the host. The application is built where `toolchain generate` has written a model.
cmake_minimum_required(VERSION 3.16)
project(calltrap_host C)

option(CALLTRAP_SANITIZE "Build with the address and undefined-behaviour sanitizers" "$ENV{CALLTRAP_SANITIZE}")

set(CMAKE_C_STANDARD 11)
set(components "${CMAKE_CURRENT_LIST_DIR}/../../components")
file(GLOB sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.c" "${components}/*/*.c")
file(GLOB includes "${components}/*/include")

add_library(firmware OBJECT ${sources})
target_include_directories(firmware PUBLIC ${includes})
target_compile_options(firmware PRIVATE -O3 -Wall -Wextra -Wconversion)
if(CALLTRAP_SANITIZE)
  target_compile_options(firmware PRIVATE -O1 -g -Werror -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(firmware PUBLIC -fsanitize=address,undefined)
endif()

if(EXISTS "${components}/model/model.c")
  add_executable(calltrap)
  target_link_libraries(calltrap PRIVATE firmware)
endif()
