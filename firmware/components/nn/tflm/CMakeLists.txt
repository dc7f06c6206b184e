idf_component_register(SRC_DIRS . INCLUDE_DIRS include REQUIRES nn LDFRAGMENTS internal_ram.lf)

# The linker redirects calls of each function that esp_nn_guards.c wraps to its __wrap_ version.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS esp_nn_guards.c)
file(READ esp_nn_guards.c guards)
string(REGEX MATCHALL "__wrap_[a-z0-9_]+" wrappers "${guards}")
foreach(wrapper ${wrappers})
    string(REPLACE "__wrap_" "" function ${wrapper})
    target_link_libraries(${COMPONENT_LIB} INTERFACE "-Wl,--wrap=${function}" "-u ${wrapper}")
endforeach()
