"""How to start each of Debian's servers in a folder of its own, on loopback, and how to load it."""

from typing import NamedTuple


class Server(NamedTuple):
    """In all texts @PORT@, @PORT2@ and @DIR@ are filled in. Commands are for sh."""

    name: str
    command: str
    load: str  # repeated for as long as the measurement lasts
    files: dict[str, str] = {}
    prepare: str = ""  # before the server starts
    beside: str = ""  # runs outside the server's cgroup
    fill: str = ""  # once it listens


AS_NOBODY = "setpriv --reuid=nobody --regid=nogroup --clear-groups"
PAGE = {"index.html": "".join(f"<p>Line {i * 7919 % 10007}</p>\n" for i in range(400))}
CERTIFICATE = (
    "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"
    " && cat cert.pem key.pem >both.pem"
)
WRK = "wrk -t1 -c8 -d2 -H 'Accept-Encoding: gzip'"
POSTGRES = "/usr/lib/postgresql/15/bin"
PGBENCH = f"{POSTGRES}/pgbench -h 127.0.0.1 -p @PORT@ -U nobody"
DNSPERF = "dnsperf -s 127.0.0.1 -p @PORT@ -d queries -l 2 -q 20"
ZONE = {
    "zone": "$ORIGIN example.\n$TTL 60\n@ SOA ns admin 1 60 60 60 60\n@ NS ns\nns A 127.0.0.1\n"
    + "".join(f"host{i} A 127.0.{i // 250}.{i % 250}\n" for i in range(2000)),
    "queries": "".join(f"host{i * 7 % 2500}.example. A\n" for i in range(2500)),
}


def nginx_config(server: str) -> str:
    folders = " ".join(
        f"{kind}_temp_path @DIR@/{kind};" for kind in "client_body fastcgi proxy scgi uwsgi".split()
    )
    return f"""
        daemon off; pid @DIR@/nginx.pid; events {{}}
        http {{ {folders} access_log @DIR@/access.log; gzip on; server {{ root @DIR@; {server} }} }}
    """


NGINX = "nginx -e stderr -c @DIR@/nginx.conf"

APACHE_CONFIG = "".join(
    f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n"
    for name in ("mpm_event", "authz_core", "filter", "deflate", "rewrite")
) + (
    "ServerName localhost\nListen 127.0.0.1:@PORT@\nUser nobody\nGroup nogroup\nPidFile @DIR@/pid\n"
    "ErrorLog @DIR@/errors\nDocumentRoot @DIR@\nSetOutputFilter DEFLATE\n"
    "RewriteEngine on\nRewriteRule ^/page/[0-9]+$ /index.html\n"
)

HAPROXY_CONFIG = """
defaults
    mode http
    timeout client 10s
    timeout server 10s
    timeout connect 10s
listen front
    bind 127.0.0.1:@PORT@ ssl crt @DIR@/both.pem
    http-request set-header X-Digest %[path,sha1,hex]
    server back 127.0.0.1:@PORT2@
frontend back
    bind 127.0.0.1:@PORT2@
    http-request return status 200 content-type text/html file @DIR@/index.html
"""

PHP = """<?php
$rows = array_map(fn($i) => ["id" => $i, "name" => md5("row $i")], range(1, 300));
usort($rows, fn($a, $b) => strcmp($a["name"], $b["name"]));
echo htmlspecialchars(preg_replace('/[a-f]+/', '<$0>', json_encode(unserialize(serialize($rows)))));
"""

SERVERS = [
    Server(
        "nginx",
        NGINX,
        f"{WRK} https://127.0.0.1:@PORT@/index.html",
        {
            **PAGE,
            "nginx.conf": nginx_config(
                "listen 127.0.0.1:@PORT@ ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;"
            ),
        },
        CERTIFICATE,
    ),
    Server(
        "apache2",
        "apache2 -d @DIR@ -f @DIR@/apache.conf -DFOREGROUND",
        f"{WRK} http://127.0.0.1:@PORT@/page/1",
        {**PAGE, "apache.conf": APACHE_CONFIG},
    ),
    Server(
        "haproxy",
        "haproxy -db -f haproxy.conf",
        f"{WRK} https://127.0.0.1:@PORT@/",
        {**PAGE, "haproxy.conf": HAPROXY_CONFIG},
        CERTIFICATE,
    ),
    Server(
        "php-fpm",
        "php-fpm8.2 --nodaemonize --fpm-config @DIR@/fpm.conf",
        "wrk -t1 -c4 -d2 http://127.0.0.1:@PORT2@/",
        {
            "index.php": PHP,
            "fpm.conf": "[global]\nerror_log=@DIR@/errors\n[www]\nuser=nobody\ngroup=nogroup\n"
            "listen=127.0.0.1:@PORT@\npm=static\npm.max_children=2\n",
            "nginx.conf": nginx_config(
                "listen 127.0.0.1:@PORT2@; location / { include /etc/nginx/fastcgi_params;"
                " fastcgi_param SCRIPT_FILENAME @DIR@/index.php; fastcgi_pass 127.0.0.1:@PORT@; }"
            ),
        },
        beside=NGINX,
    ),
    Server(
        "memcached",
        "memcached -u nobody -l 127.0.0.1 -p @PORT@ -t 2",
        "memcaslap -s 127.0.0.1:@PORT@ -T 1 -c 8 -t 2s",
    ),
    Server(
        "postgres",
        f"{AS_NOBODY} {POSTGRES}/postgres -D data -h 127.0.0.1 -p @PORT@ -k @DIR@ -F",
        f"{PGBENCH} -n -c 4 -T 2 postgres",
        prepare=f"{AS_NOBODY} {POSTGRES}/initdb --no-sync --locale=C data",
        fill=f"{PGBENCH} -i postgres",
    ),
    Server(
        "mariadb",
        "mariadbd --no-defaults --user=nobody --datadir=@DIR@/data --socket=@DIR@/socket --port=@PORT@"
        " --bind-address=127.0.0.1 --skip-grant-tables --innodb-flush-log-at-trx-commit=0",
        "mariadb-slap --no-defaults -h 127.0.0.1 -P @PORT@ -a -c 4 -x 3 -y 3 --number-of-queries=2000",
        prepare=f"{AS_NOBODY} mkdir data",
    ),
    Server(
        "bind9",
        "named -g -n 2 -c @DIR@/named.conf",
        DNSPERF,
        {
            **ZONE,
            "named.conf": """
                options { directory "@DIR@"; pid-file none; session-keyfile none; recursion no; notify no;
                          dnssec-validation no;
                          listen-on port @PORT@ { 127.0.0.1; }; listen-on-v6 { none; }; };
                controls { };
                zone "example" { type primary; file "zone"; };
            """,
        },
    ),
    Server(
        "unbound",
        "unbound -d -c @DIR@/unbound.conf",
        DNSPERF,
        {
            **ZONE,
            "unbound.conf": """
                server:
                    interface: 127.0.0.1@@PORT@
                    username: nobody
                    chroot: ""
                    pidfile: ""
                    use-syslog: no
                    local-zone: "." refuse
                    local-zone: "example." transparent
                auth-zone:
                    name: "example."
                    zonefile: "@DIR@/zone"
            """,
        },
    ),
    Server(
        "openssl",
        "openssl s_server -quiet -www -accept 127.0.0.1:@PORT@ -cert cert.pem -key key.pem",
        "openssl s_time -connect 127.0.0.1:@PORT@ -new -www / -time 2",
        prepare=CERTIFICATE,
    ),
]
