idf_component_register(
    SRC_DIRS . INCLUDE_DIRS include
    REQUIRES nn records storage
    PRIV_REQUIRES board clock common detect model power
)
