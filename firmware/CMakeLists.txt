# The ESP-IDF project. `toolchain generate` copies it and writes a model's sources into components/model.
cmake_minimum_required(VERSION 3.16)

if(NOT EXISTS "${CMAKE_CURRENT_LIST_DIR}/components/model/model.c")
    message(FATAL_ERROR "This project holds no model. Make one that does with `toolchain generate`.")
endif()

set(IDF_TARGET esp32s3)
set(COMPONENTS main)  # and what it requires, which leaves out most of ESP-IDF
if(EXISTS "$ENV{IDF_PATH}/components/__pio_env")
    list(APPEND COMPONENTS __pio_env)  # PlatformIO adds this, and reads the compiler's flags from it
endif()
# The components that have sources; `board` has only headers.
set(project_components main acquisition app clock common detect dsp health model nn power protocol records storage)

# The component manager downloads what any visible component asks for, so only a tflm project sees the adapter.
if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/components/model/tflm_model.cpp")
    list(APPEND EXTRA_COMPONENT_DIRS "${CMAKE_CURRENT_LIST_DIR}/components/nn/tflm")
    list(APPEND project_components tflm)
endif()

include($ENV{IDF_PATH}/tools/cmake/version.cmake)
if("${IDF_VERSION_MAJOR}.${IDF_VERSION_MINOR}" VERSION_LESS 5.5)
    message(FATAL_ERROR "ESP-IDF 5.5 is needed, not ${IDF_VERSION_MAJOR}.${IDF_VERSION_MINOR}. Or build in Docker.")
endif()

set(PROJECT_VER 1)  # else ESP-IDF asks git about whichever repository the project lies in
include($ENV{IDF_PATH}/tools/cmake/project.cmake)
project(calltrap)

# ESP-IDF lists a component's sources only when it configures, and a regenerated project may have others.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS generated-files.txt)

foreach(component ${project_components})
    idf_component_get_property(library ${component} COMPONENT_LIB)
    target_compile_options(${library} PRIVATE -Wall -Wextra -Werror)
    target_compile_definitions(${library} PRIVATE CT_VECTOR=1)
endforeach()
