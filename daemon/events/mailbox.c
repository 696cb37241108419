#include <pthread.h>
#include <sys/eventfd.h>

#include "daemon/events/mailbox.h"

#define LETTERS_MAX 32

struct Mailbox {
        void (*on_mail)(void *userdata);
        void *userdata;
        GDestroyNotify destroy;
        int fd;
        sd_event_source *source;

        pthread_mutex_t lock;
        GQueue letters;
};

static int on_ring(sd_event_source *source, int fd, uint32_t events, void *userdata) {
        const Mailbox *mailbox = userdata;

        eventfd_read(fd, &(eventfd_t){ 0 });
        mailbox->on_mail(mailbox->userdata);
        return 0;
}

int mailbox_new(sd_event *loop,
                void (*on_mail)(void *userdata),
                void *userdata,
                GDestroyNotify destroy,
                Mailbox **ret) {
        g_autofree Mailbox *mailbox = g_new(Mailbox, 1);

        _cleanup_close_ int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (fd < 0)
                return -errno;

        *mailbox = (Mailbox){ on_mail, userdata, destroy, .lock = PTHREAD_MUTEX_INITIALIZER };
        int r = sd_event_add_io(loop, &mailbox->source, fd, EPOLLIN, on_ring, mailbox);
        if (r < 0)
                return r;

        mailbox->fd = fd_take(&fd);
        *ret = g_steal_pointer(&mailbox);
        return 0;
}

void mailbox_free(Mailbox *mailbox) {
        sd_event_source_disable_unref(mailbox->source);
        close(mailbox->fd);
        g_queue_clear_full(&mailbox->letters, mailbox->destroy);
        g_free(mailbox);
}

int mailbox_post(Mailbox *mailbox, void *letter, Error *error) {
        pthread_mutex_lock(&mailbox->lock);
        bool has_room = mailbox->letters.length < LETTERS_MAX;
        if (has_room)
                g_queue_push_tail(&mailbox->letters, letter);
        pthread_mutex_unlock(&mailbox->lock);

        if (!has_room) {
                mailbox->destroy(letter);
                return error_set(error, EBUSY, "too many such requests are under way: try again");
        }
        mailbox_ring(mailbox);
        return 0;
}

void mailbox_ring(Mailbox *mailbox) {
        eventfd_write(mailbox->fd, 1);
}

void *mailbox_take(Mailbox *mailbox) {
        pthread_mutex_lock(&mailbox->lock);
        void *letter = g_queue_pop_head(&mailbox->letters);
        pthread_mutex_unlock(&mailbox->lock);
        return letter;
}
