#include "daemon/store/ledger.h"
#include "daemon/store/names.h"
#include "daemon/store/tally.h"

typedef struct Account {
        TallyOwner owner;
        Second last_heard;
} Account;

struct Ledger {
        pthread_mutex_t lock;
        GHashTable *containers; /* id → Account */
        Account *host, *overflow;
        GArray *counters;
};

/* Where the data of one cgroup and event of a head goes. */
typedef struct Posting {
        NameId cgroup, event;
        GArray *figures;
        uint32_t figure;
        TallyOwner *restrained; /* if the cgroup is a container's own */
} Posting;

typedef TABLE(Posting) Postings;

static GArray *figures_new(void) {
        return g_array_new(false, false, sizeof(TallyFigure));
}

static Account *account_new(void) {
        Account *account = g_new(Account, 1);

        *account = (Account){
                { .figures = figures_new(), .limit_millicores = -1, .throttled = -1, .pressure = -1 }
        };
        return account;
}

static void owner_clear(void *p) {
        TallyOwner *owner = p;

        g_free(owner->cgroup);
        g_array_unref(owner->figures);
}

static void account_free(void *account) {
        owner_clear(account);
        g_free(account);
}

Ledger *ledger_new(void) {
        Ledger *ledger = g_new(Ledger, 1);

        *ledger = (Ledger){
                .lock = PTHREAD_MUTEX_INITIALIZER,
                .containers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, account_free),
                .host = account_new(),
                .overflow = account_new(),
                .counters = figures_new(),
        };
        ledger->overflow->owner.overflow = true;
        return ledger;
}

void ledger_free(Ledger *ledger) {
        g_hash_table_unref(ledger->containers);
        account_free(ledger->host);
        account_free(ledger->overflow);
        g_array_unref(ledger->counters);
        g_free(ledger);
}

static Account *find_account(Ledger *ledger, const CgroupLabels *cgroup) {
        if (!cgroup->container_id)
                return ledger->host;

        Account *account = g_hash_table_lookup(ledger->containers, cgroup->container_id);
        if (!account && g_hash_table_size(ledger->containers) >= TALLY_OWNERS_MAX)
                return ledger->overflow;
        if (!account) {
                account = account_new();
                g_hash_table_insert(ledger->containers, g_strdup(cgroup->container_id), account);
        }

        /* A runtime may have been slow to name it. */
        if (!account->owner.cgroup || (!account->owner.cgroup->image && cgroup->image)) {
                g_free(account->owner.cgroup);
                account->owner.cgroup = cgroup_labels_copy(cgroup);
        }
        return account;
}

static uint32_t find_figure(GArray *figures, const char *name, bool is_counter) {
        TallyFigure wanted = { g_intern_string(name), is_counter };

        for (uint32_t i = 0; i < figures->len; i++) {
                const TallyFigure *figure = &g_array_index(figures, TallyFigure, i);

                if (figure->name == wanted.name && figure->is_counter == is_counter)
                        return i;
        }
        return g_array_append_val(figures, wanted)->len - 1;
}

static Posting *find_posting(
        Ledger *ledger, Postings *postings, const Head *head, NameId cgroup_id, NameId event, Second now) {
        Posting *posting = table_get(postings, (&(Posting){ cgroup_id, event }), offsetof(Posting, figures));
        CgroupLabels cgroup = {};
        const char *name, *unit;

        if (posting->figures)
                return posting;

        posting->figures = ledger->counters;
        if (cgroup_id != 0 && name_decode_cgroup(head_name(head, cgroup_id), &cgroup)) {
                Account *account = find_account(ledger, &cgroup);

                account->last_heard = now;
                posting->figures = account->owner.figures;
                if (account->owner.cgroup && g_strcmp0(cgroup.path, cgroup.container_path) == 0)
                        posting->restrained = &account->owner;
        }
        if (event != 0 && name_decode_event(head_name(head, event), &name, &unit))
                posting->figure = find_figure(posting->figures, name, !unit);
        return posting;
}

static TallyFigure *posting_figure(const Posting *posting) {
        return &g_array_index(posting->figures, TallyFigure, posting->figure);
}

static void post_usage(TallyOwner *owner, const Cell *cell) {
        if (cell->flags & USAGE_HAS_LIMIT)
                owner->limit_millicores = cell->limit_millicores;
        if (cell->flags & USAGE_HAS_THROTTLED)
                owner->throttled = MAX(owner->throttled, 0) + cell->throttled;
        if (cell->flags & USAGE_HAS_PRESSURE)
                owner->pressure = MAX(owner->pressure, 0) + cell->pressure;
}

static gboolean account_has_expired(void *id, void *account, void *now) {
        Second last_heard = ((Account *) account)->last_heard;

        return ABS((int64_t) * (Second *) now - last_heard) > TALLY_EXPIRY / NSEC_PER_SEC;
}

void ledger_catch_up(Ledger *ledger, const HeadView *view, Second now) {
        Head *head = view->head;
        Postings postings = {};

        if (head->packed)
                return;

        pthread_mutex_lock(&ledger->lock);
        for (; head->tallied.ticks < view->size.ticks; head->tallied.ticks++) {
                const Tick *tick = &head->ticks[head->tallied.ticks];
                const Task *task = &head->tasks[tick->task];
                TallyFigure *figure = posting_figure(
                        find_posting(ledger, &postings, head, task->cgroup, task->event, now));

                figure->samples++;
                figure->value += tick->value;
                figure->kernel_value += tick->in_kernel ? tick->value : 0;
        }

        for (; head->tallied.cells < view->size.cells; head->tallied.cells++) {
                const Cell *cell = &head->cells[head->tallied.cells];

                if (cell->kind == CELL_COVERAGE)
                        continue;

                Posting *posting = find_posting(ledger, &postings, head, cell->cgroup, cell->event, now);
                if (cell->kind == CELL_COUNTER)
                        posting_figure(posting)->value += cell->value;
                else if (posting->restrained)
                        post_usage(posting->restrained, cell);
        }

        g_hash_table_foreach_remove(ledger->containers, account_has_expired, &now);
        pthread_mutex_unlock(&ledger->lock);
        table_clear(&postings);
}

static void copy_account(void *id, void *account, void *owners) {
        TallyOwner copy = ((Account *) account)->owner;

        copy.cgroup = copy.cgroup ? cgroup_labels_copy(copy.cgroup) : NULL;
        copy.figures = g_array_copy(copy.figures);
        g_array_append_val(owners, copy);
}

Tallies *store_tallies(Store *store) {
        Shelf *shelf = store_shelf(store);
        Ledger *ledger = shelf->ledger;
        g_auto(HeadViews) heads = {};
        Second now;

        {
                SHELF_LOCK(shelf);
                shelf_copy_heads(shelf, &heads);
                now = shelf->now;
        }
        VECTOR_FOREACH (view, &heads)
                ledger_catch_up(ledger, view, now);

        Tallies *tallies = g_new(Tallies, 1);
        tallies->owners = g_array_new(false, false, sizeof(TallyOwner));
        g_array_set_clear_func(tallies->owners, owner_clear);

        pthread_mutex_lock(&ledger->lock);
        tallies->counters = g_array_copy(ledger->counters);
        copy_account(NULL, ledger->host, tallies->owners);
        g_hash_table_foreach(ledger->containers, copy_account, tallies->owners);
        if (ledger->overflow->owner.figures->len > 0)
                copy_account(NULL, ledger->overflow, tallies->owners);
        pthread_mutex_unlock(&ledger->lock);
        return tallies;
}

void tallies_free(Tallies *tallies) {
        g_array_unref(tallies->owners);
        g_array_unref(tallies->counters);
        g_free(tallies);
}
