idf_component_register(
    SRC_DIRS . INCLUDE_DIRS include
    REQUIRES nn protocol
    PRIV_REQUIRES acquisition board clock common detect dsp health model power records storage
)
