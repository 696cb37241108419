web_assets = custom_target('web-assets',
        input : [
                'index.html',
                'standalone.js',
                'style.css',
        ],
        output : 'assets.c',
        command : [find_program('embed'), '@INPUT@'],
        capture : true)

web = declare_dependency(link_with : static_library('web', 'web.c', web_assets, dependencies : common),
                         dependencies : common)
