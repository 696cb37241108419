/* Mappings against a model that keeps one entry for each page. */

#include "daemon/tasks/mappings.h"
#include "tests/unit/test.h"

#define N_PAGES 64
#define PAGE 4096

typedef struct PageModel {
        bool mapped;
        uint64_t inode, offset; /* inode 0 for anonymous memory */
} PageModel;

typedef struct Model {
        PageModel pages[N_PAGES];
} Model;

static void assert_agree(const Mappings *mappings, const Model *model) {
        for (uint64_t i = 0; i < N_PAGES; i++) {
                const Mapping *mapping = mappings_find(mappings, i * PAGE + 7);
                const PageModel *page = &model->pages[i];

                assert_int_equal(mapping != NULL, page->mapped);
                if (!mapping)
                        continue;
                assert_int_equal(mapping->file ? mapping->file->inode : 0, page->inode);
                if (mapping->file)
                        assert_int_equal(i * PAGE - mapping->start + mapping->offset, page->offset);
        }
}

static void test_new_mappings_cut_old_ones_and_spare_snapshots(void **state) {
        g_autoptr(GRand) random = g_rand_new_with_seed(2);

        for (int trial = 0; trial < 300; trial++) {
                g_autoptr(Mappings) mappings = mappings_new();
                Model model = {};

                for (uint64_t step = 1; step <= 30; step++) {
                        g_autoptr(Mappings) snapshot =
                                g_rand_boolean(random) ? mappings_ref(mappings) : NULL;
                        Model before = model;
                        uint64_t first = g_rand_int_range(random, 0, N_PAGES - 12),
                                 n = g_rand_int_range(random, 1, 12);
                        MmapRecord mmap = { first * PAGE, (first + n) * PAGE, step * PAGE,
                                            .inode = step * g_rand_boolean(random) };

                        mmap.path = mmap.inode ? "/file" : "//anon";
                        g_autoptr(MappedFile) file = mapped_file_new(&mmap, 0);
                        assert_true(mappings_add(&mappings,
                                                 &(Mapping){ mmap.start, mmap.end, mmap.offset, file }));
                        for (uint64_t i = 0; i < n; i++)
                                model.pages[first + i] =
                                        (PageModel){ true, mmap.inode, mmap.offset + i * PAGE };

                        assert_agree(mappings, &model);
                        if (snapshot)
                                assert_agree(snapshot, &before);
                }
        }
}

static void test_the_number_of_mappings_is_bounded(void **state) {
        g_autoptr(MappedFile) file =
                mapped_file_new(&(MmapRecord){ .inode = 1, .path = "/file (deleted)" }, 0);
        g_autoptr(Mappings) mappings = mappings_new();
        uint64_t start = 0;

        assert_string_equal(file->path, "/file");
        while (mappings_add(&mappings, &(Mapping){ start, start + PAGE, 0, file }))
                start += PAGE;
        assert_in_range(mappings->n, MAPPINGS_MAX - 3, MAPPINGS_MAX);
        assert_null(mappings_find(mappings, start));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_new_mappings_cut_old_ones_and_spare_snapshots),
                cmocka_unit_test(test_the_number_of_mappings_is_bounded),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
