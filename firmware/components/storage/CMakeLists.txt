idf_component_register(
    SRC_DIRS . INCLUDE_DIRS include
    REQUIRES board protocol records
    PRIV_REQUIRES clock common model
)
