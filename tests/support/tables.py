from toolchain.annotations.reader import ColumnOptions, TableReader


def read_annotations(path, *, label_column=None, encoding=None):
    options = ColumnOptions(label_columns=[label_column] if label_column else [], is_label_column_required=True)
    return list(TableReader(path, options, encoding))
