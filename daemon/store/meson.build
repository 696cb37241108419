sqlite = dependency('sqlite3')
zstd = dependency('libzstd')

libstore = static_library('store',
        'block.c',
        'builder.c',
        'codec.c',
        'database.c',
        'dictionary.c',
        'head.c',
        'history.c',
        'intake.c',
        'journal.c',
        'names.c',
        'part.c',
        'report.c',
        'retention.c',
        'rollup.c',
        'seal.c',
        'shelf.c',
        'snapshot.c',
        'store.c',
        'table.c',
        'tree-block.c',
        'tree.c',
        'writer.c',
        dependencies : [config, sample, status, sqlite, xxhash, zstd])

store = declare_dependency(link_with : libstore, dependencies : [config, sample, status, sqlite, zstd])
