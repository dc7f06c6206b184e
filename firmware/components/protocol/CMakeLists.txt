idf_component_register(SRC_DIRS . INCLUDE_DIRS include REQUIRES records PRIV_REQUIRES board)
