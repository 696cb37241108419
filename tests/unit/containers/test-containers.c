/* Names cgroups against a made-up host, whose files are laid out as each runtime's source lays them out. */
#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/containers/describe.h"
#include "daemon/containers/names.h"
#include "tests/unit/test.h"

#define HEX(digits) digits digits digits digits digits digits digits digits
#define DB HEX("000000db")
#define WEB HEX("00000eeb")
#define DOCKERSHIM HEX("d0c5e751")
#define CUSTOM HEX("c0570000")
#define PODMAN HEX("90d3a000")
#define VOLATILE HEX("f01a7000")
#define CRI HEX("c7100000")
#define SANDBOX HEX("5a4db000")
#define NERDCTL HEX("4e7dc000")
#define CRIO HEX("c7100001")
#define ROOTLESS HEX("70071e55")
#define UNKNOWN HEX("0123abcd")
#define IMAGE HEX("13a9e000")

#define TASKS "run/containerd/io.containerd.runtime.v2.task/"
#define STORAGE "var/lib/containers/storage/overlay-containers/"
#define USER_LIST "home/u/.local/share/containers/storage/overlay-containers/containers.json"
#define POD_SLICE "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod12_ab.slice"
#define USER "/user.slice/user-1000.slice/user@1000.service"

static char *root;
static int root_fd;

/* Single quotes in text stand for double ones. */
static void put(const char *path, const char *text) {
        g_autofree char *full = g_build_filename(root, path, NULL), *parent = g_path_get_dirname(full);
        g_autofree char *content = g_strdelimit(g_strdup(text), "'", '"');

        assert_int_equal(g_mkdir_with_parents(parent, 0755), 0);
        assert_true(g_file_set_contents(full, content, -1, NULL));
}

static void put_docker(void) {
        put("var/lib/docker/containers/" DB "/config.v2.json",
            "{'Name':'/shop-db','Image':'sha256:" IMAGE "','Config':{'Image':'redis:7','Labels':{"
            "'com.docker.compose.service':'from-image','io.kubernetes.pod.name':'from-image'}}}");
        put("var/lib/docker/containers/" WEB "/config.v2.json",
            "{'Name':'/shop-web-1','Config':{'Labels':{'com.docker.compose.service':'web',"
            "'com.docker.compose.oneoff':'False'}}}");
        put("var/lib/docker/containers/" DOCKERSHIM "/config.v2.json",
            "{'Name':'/k8s_pg_pg-0_data_12_0','Config':{'Labels':{'io.kubernetes.container.name':'postgres',"
            "'io.kubernetes.pod.name':'pg-0','io.kubernetes.pod.namespace':'data'}}}");
        put("var/lib/docker/containers/" CUSTOM "/config.v2.json", "{'Name':'/batch'}");
        put(TASKS "moby/" CUSTOM "/config.json", "{'linux':{'cgroupsPath':'/jobs/low/" CUSTOM "'}}");
}

static void put_containerd(void) {
        put(TASKS "k8s.io/" CRI "/config.json",
            "{'annotations':{'io.kubernetes.cri.container-type':'container',"
            "'io.kubernetes.cri.container-name':'app','io.kubernetes.cri.image-name':'shop/cart:2',"
            "'io.kubernetes.cri.sandbox-name':'cart-7d4b9c8f6d-x2k9q',"
            "'io.kubernetes.cri.sandbox-namespace':'shop'}}");
        put("run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io/" SANDBOX "/config.json",
            "{'annotations':{'io.kubernetes.cri.container-type':'sandbox',"
            "'io.kubernetes.cri.sandbox-name':'alone','io.kubernetes.cri.sandbox-namespace':'shop'}}");
        put(TASKS "default/" NERDCTL "/config.json",
            "{'annotations':{'nerdctl/name':'nerd'},'linux':{'cgroupsPath':'/default/" NERDCTL "'}}");
        put(TASKS "one/job/config.json", "{'linux':{'cgroupsPath':'/one/job'}}");
        put(TASKS "two/job/config.json", "{'linux':{'cgroupsPath':'/two/job'}}");
}

static void put_storage(void) {
        put(STORAGE "containers.json",
            "[{'id':'" CRIO "','names':['k8s_agent']},{'id':'" PODMAN "','names':['renamed'],'image':'" IMAGE
            "','metadata':'{\\'image-name\\':\\'localhost/app:1\\',\\'name\\':\\'first\\'}'}]");
        put(STORAGE "volatile-containers.json", "[{'id':'" VOLATILE "','names':['brief']}]");
        put(STORAGE VOLATILE "/userdata/config.json",
            "{'linux':{'cgroupsPath':'/system.slice/brief.service/libpod-payload-" VOLATILE "'}}");
        put("run/containers/storage/overlay-containers/" CRIO "/userdata/config.json",
            "{'annotations':{'io.container.manager':'cri-o','io.kubernetes.container.name':'agent',"
            "'io.kubernetes.pod.name':'logs-b7x4z','io.kubernetes.pod.namespace':'infra',"
            "'io.kubernetes.cri-o.ImageName':'logs:3','io.kubernetes.cri-o.ImageRef':'" IMAGE "'}}");
        put("etc/passwd", "root:x:0:0::/root:/bin/sh\nu:x:1000:1000::/home/u:/bin/sh\n");
        put(USER_LIST, "[{'id':'" ROOTLESS "','names':['shop-db']}]");
        assert_int_equal(fchownat(root_fd, USER_LIST, 1000, 1000, 0), 0);
}

static int host_setup(void **state) {
        root = g_dir_make_tmp("perfd-host-XXXXXX", NULL);
        root_fd = open(root, O_PATH | O_CLOEXEC);
        put_docker();
        put_containerd();
        put_storage();
        return 0;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk) {
        return remove(path);
}

static int host_teardown(void **state) {
        g_autofree char *path = g_steal_pointer(&root);

        fd_close(root_fd);
        return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static CgroupLabels *describe(const char *path) {
        bool final;

        return cgroup_describe(root_fd, path, (Identity){ .dev = 1, .inode = 2 }, &final);
}

/* expected is "container id service", with - for a label that is absent. */
static void check(const char *path, const char *expected) {
        g_autofree CgroupLabels *labels = describe(path);
        g_autofree char *found = g_strjoin(" ", labels->container ?: "-", labels->container_id ?: "-",
                                           labels->service_name ?: "-", NULL);

        assert_string_equal(found, expected);
}

/* The same holds for what is nested in the container, whatever it is called. */
static void check_container(const char *path, const char *expected) {
        static const char *const nested[] = {
                "",
                "/init.scope",
                "/docker/" WEB,
                "/system.slice/docker-" WEB ".scope",
                "/libpod-" PODMAN ".scope",
                "/lxc.payload.other",
                POD_SLICE "/cri-containerd-" CRI ".scope",
                USER "/libpod-" ROOTLESS ".scope",
        };

        FOREACH_ARRAY (below, nested, G_N_ELEMENTS(nested)) {
                g_autofree char *full = g_strconcat(path, *below, NULL);
                g_autofree CgroupLabels *labels = describe(full);

                check(full, expected);
                assert_string_equal(labels->path, full);
                assert_string_equal(labels->container_path, path);
        }
}

static void test_docker(void **state) {
        check_container("/system.slice/docker-" DB ".scope", "shop-db " DB " shop-db");
        check_container("/docker/" DB, "shop-db " DB " shop-db");
        check_container("/docker/" WEB, "shop-web-1 " WEB " web");
        check_container("/jobs/low/" CUSTOM, "batch " CUSTOM " batch");

        g_autofree CgroupLabels *labels = describe("/system.slice/docker-" DB ".scope");
        assert_string_equal(labels->image, "redis:7");
        assert_string_equal(labels->image_id, "sha256:" IMAGE);
        assert_string_equal(labels->unit, "docker-" DB ".scope");
        assert_null(labels->pod);
        assert_int_equal(labels->id.inode, 2);
}

static void test_moved_state(void **state) {
        g_autofree char *docker = g_build_filename(root, "var/lib/docker", NULL);

        /* An absolute link leads to the host's file, not to perfd's own. */
        assert_int_equal(renameat(root_fd, "var/lib/docker", root_fd, "disk"), 0);
        assert_int_equal(symlink("/disk", docker), 0);
        check("/docker/" DB, "shop-db " DB " shop-db");

        assert_int_equal(unlink(docker), 0);
        put("etc/docker/daemon.json", "{'data-root':'/disk'}");
        check("/docker/" DB, "shop-db " DB " shop-db");

        assert_int_equal(renameat(root_fd, "var/lib/containers/storage", root_fd, "graph"), 0);
        put("etc/containers/storage.conf", "[storage]\n# graphroot = '/no'\ngraphroot = '/graph'\n");
        check("/libpod_parent/libpod-" PODMAN, "renamed " PODMAN " renamed");
}

static void test_podman(void **state) {
        check_container("/machine.slice/libpod-" PODMAN ".scope", "renamed " PODMAN " renamed");
        check_container("/machine.slice/machine-libpod_pod_" UNKNOWN ".slice/libpod-" PODMAN ".scope",
                        "renamed " PODMAN " renamed");
        check_container("/libpod_parent/" UNKNOWN "/libpod-" VOLATILE, "brief " VOLATILE " brief");
        check_container("/system.slice/brief.service/libpod-payload-" VOLATILE, "brief " VOLATILE " brief");
        check("/machine.slice/libpod-conmon-" PODMAN ".scope", "- - -");

        g_autofree CgroupLabels *labels = describe("/libpod_parent/libpod-" PODMAN);
        assert_string_equal(labels->image, "localhost/app:1");
        assert_string_equal(labels->image_id, "sha256:" IMAGE);
}

static void test_containerd(void **state) {
        check_container("/system.slice/nerdctl-" NERDCTL ".scope", "nerd " NERDCTL " nerd");
        check_container("/default/" NERDCTL, "nerd " NERDCTL " nerd");
        check_container("/one/job", "job containerd:one/job job");
        check_container("/two/job", "job containerd:two/job job");
        check("/three/job", "- - -");
}

static void test_kubernetes(void **state) {
        check_container(POD_SLICE "/cri-containerd-" CRI ".scope", "app " CRI " shop/cart");
        check_container("/kubepods/besteffort/pod12-ab/" CRI, "app " CRI " shop/cart");
        check_container("/system.slice/containerd.service/kubepods-pod12_ab.slice:cri-containerd:" CRI,
                        "app " CRI " shop/cart");
        check_container("/kubepods/pod12-ab/" SANDBOX, "POD " SANDBOX " POD");
        check_container(POD_SLICE "/crio-" CRIO ".scope", "agent " CRIO " infra/logs");
        check_container("/kubepods/burstable/pod12-ab/crio-" CRIO, "agent " CRIO " infra/logs");
        check_container(POD_SLICE "/docker-" DOCKERSHIM ".scope", "postgres " DOCKERSHIM " data/pg");
        check(POD_SLICE "/crio-conmon-" CRIO ".scope", "- - -");

        g_autofree CgroupLabels *cri = describe("/kubepods/pod12-ab/" CRI);
        assert_string_equal(cri->pod, "cart-7d4b9c8f6d-x2k9q");
        assert_string_equal(cri->k8s_namespace, "shop");
        assert_string_equal(cri->workload, "cart");
        assert_string_equal(cri->image, "shop/cart:2");
        assert_null(cri->image_id);

        g_autofree CgroupLabels *crio = describe("/kubepods/pod12-ab/crio-" CRIO);
        assert_string_equal(crio->pod, "logs-b7x4z");
        assert_string_equal(crio->image, "logs:3");
        assert_string_equal(crio->image_id, "sha256:" IMAGE);
}

#define TEN "long-name-"

static void test_workload_names(void **state) {
        static const char *const rows[][2] = {
                { "api-server-5d8f7b6c49-qwx2z", "api-server" },
                { "backup-29812345-m4n5p", "backup" },
                { "node-exporter-8sjw2", "node-exporter" },
                { "kafka-12", "kafka" },
                { TEN TEN TEN TEN TEN "a-5d8f7bqwx2z", TEN TEN TEN TEN TEN "a" },
                { TEN TEN TEN TEN TEN "overlongqwx2z", TEN TEN TEN TEN TEN "overlong" },
                { "my-nginx", "-" },
                { "etcd-control", "-" },
        };

        FOREACH_ARRAY (row, rows, G_N_ELEMENTS(rows)) {
                g_autofree char *workload = pod_workload_name((*row)[0]);
                assert_string_equal(workload ?: "-", (*row)[1]);
        }
}

static void test_system_containers(void **state) {
        check_container("/lxc.payload.web", "web lxc:web web");
        check_container("/lxc.payload.x.slice", "x.slice lxc:x.slice x.slice");
        check_container("/lxc/101", "101 lxc:101 101");
        check("/lxc.monitor.web", "- - -");
        check_container("/machine.slice/systemd-nspawn@my-box.service", "my-box nspawn:my-box my-box");
        check("/machine.slice/machine-my\\x2dbox.scope/payload/docker/" DB, "my-box nspawn:my-box my-box");
        check("/machine.slice/box.scope/supervisor", "box nspawn:box box");
        check("/machine.slice/machine-vm.scope/libvirt/vcpu0", "- - machine-vm.scope");
        check("/machine.slice/libpod-" PODMAN ".scope/payload", "renamed " PODMAN " renamed");
}

static void test_units(void **state) {
        static const char *const rows[][3] = {
                { "/", "-", "-" },
                { "/system.slice", "-", "-" },
                { "/init.scope", "init.scope", "init.scope" },
                { "/system.slice/nginx.service", "nginx.service", "nginx.service" },
                { "/system.slice/_cpu.service", "cpu.service", "cpu.service" },
                { "/system.slice/a.service/system.slice/b.service", "a.service", "a.service" },
                { "/system.slice/system-pg.slice/pg@15-main.service", "pg@15-main.service",
                  "pg@15-main.service" },
                { "/system.slice/ssh@3-10.0.0.1:22-10.0.0.2:4711.service",
                  "ssh@3-10.0.0.1:22-10.0.0.2:4711.service", "ssh@.service" },
                { "/user.slice/user-1000.slice/session-3.scope", "session-3.scope", "-" },
                { "/system.slice/run-u17.service", "run-u17.service", "-" },
                { USER "/app.slice/nginx.service", "user@1000.service", "user@1000.service" },
                { "/delegated/nginx.service", "-", "-" },
                { "/lxc.payload.x.slice/nginx.service", "-", "x.slice" },
        };

        FOREACH_ARRAY (row, rows, G_N_ELEMENTS(rows)) {
                g_autofree CgroupLabels *labels = describe((*row)[0]);
                assert_string_equal(labels->unit ?: "-", (*row)[1]);
                assert_string_equal(labels->service_name ?: "-", (*row)[2]);
        }
}

static void test_look_alikes(void **state) {
        check("/system.slice/a.service/docker-" DB ".scope", "- - a.service");
        check("/system.slice/a.service/libpod-payload-" VOLATILE, "- - a.service");
        check("/system.slice/a.service/lxc.payload.web", "- - a.service");
        check("/system.slice/a.service/x.slice:cri-containerd:" CRI, "- - a.service");
        check("/delegated/docker/" DB, "- - -");
        check("/delegated/jobs/low/" CUSTOM, "- - -");
        check("/delegated/kubepods/pod12-ab/" CRI, "- - -");
        check("/docker/" DB "0", "- - -");
}

static void test_rootless(void **state) {
        check_container(USER "/user.slice/libpod-" ROOTLESS ".scope",
                        "shop-db@1000 " ROOTLESS "@1000 shop-db@1000");
        check_container(USER "/app.slice/run-1.scope/lxc.payload.web", "web@1000 lxc:web@1000 web@1000");
        check(USER "/docker-" DB ".scope", "000000db0000@1000 " DB "@1000 -");

        /* A link to root's file shows the user nothing of it. */
        assert_int_equal(unlinkat(root_fd, USER_LIST, 0), 0);
        assert_int_equal(symlinkat("/" STORAGE "containers.json", root_fd, USER_LIST), 0);
        check(USER "/libpod-" PODMAN ".scope", "90d3a00090d3@1000 " PODMAN "@1000 -");
}

static void test_state_comes_late(void **state) {
        bool final = true;

        g_free(cgroup_describe(root_fd, "/docker/" UNKNOWN, (Identity){}, &final));
        assert_false(final);
        check("/docker/" UNKNOWN, "0123abcd0123 " UNKNOWN " -");

        put("var/lib/docker/containers/" UNKNOWN "/config.v2.json", "{'Name':'/late'}");
        g_free(cgroup_describe(root_fd, "/docker/" UNKNOWN, (Identity){}, &final));
        assert_true(final);
}

static void test_bad_state(void **state) {
        static const char config[] = "var/lib/docker/containers/" DB "/config.v2.json";
        g_autofree char *padding = g_strnfill(5 * MIB, ' '), *deep = g_strnfill(10000, '[');
        g_autofree char *huge = g_strconcat("{'Name':'/big'}", padding, NULL);
        const char *const texts[] = {
                "", "{'Name':'/cut", "[]", "7", "null", "{'Name':7}", "[7,null,{'id':[]}]", deep, huge,
        };

        FOREACH_ARRAY (text, texts, G_N_ELEMENTS(texts)) {
                put(config, *text);
                put(STORAGE "containers.json", *text);
                check("/docker/" DB, "000000db0000 " DB " -");
        }

        put(config, "{'Name':'/a\xff','Image':'\xff','Config':[]}");
        check("/docker/" DB "/\xff", "a\uFFFD " DB " a\uFFFD");

        assert_int_equal(unlinkat(root_fd, config, 0), 0);
        assert_int_equal(mkfifoat(root_fd, config, 0600), 0);
        check("/docker/" DB, "000000db0000 " DB " -");
}

#define HOST_TEST(test) cmocka_unit_test_setup_teardown(test, host_setup, host_teardown)

int main(void) {
        const struct CMUnitTest tests[] = {
                HOST_TEST(test_docker),
                HOST_TEST(test_moved_state),
                HOST_TEST(test_podman),
                HOST_TEST(test_containerd),
                HOST_TEST(test_kubernetes),
                HOST_TEST(test_workload_names),
                HOST_TEST(test_system_containers),
                HOST_TEST(test_units),
                HOST_TEST(test_look_alikes),
                HOST_TEST(test_rootless),
                HOST_TEST(test_state_comes_late),
                HOST_TEST(test_bad_state),
        };

        g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL);
        return cmocka_run_group_tests(tests, NULL, NULL);
}
