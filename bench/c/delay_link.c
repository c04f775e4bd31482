/* A preloaded library that delays TCP on loopback between the processes that have it.
 *
 * Bytes go through the kernel at once. Their writer notes in a shared ledger when they are due, and their reader gets
 * EAGAIN until then. So, as on a wire, they travel while both ends compute, and many writes can be on their way at
 * once. A forwarder would do the same, but would have to take a core from the ranks for each packet.
 *
 * It covers the calls that Open MPI and UCX make on their sockets, and relies on two of their habits: they retry after
 * EAGAIN, and one thread at a time uses each direction of a socket. The kernel's acknowledgements are not delayed, so
 * there is no slow start and no limit on bandwidth.
 */
#undef _FORTIFY_SOURCE /* Its inline `recv` would clash with ours. */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { STREAMS = 256, MARKS = 1 << 15, DESCRIPTORS = 4096 };

/* One direction of a connection. */
struct stream {
    _Atomic uint32_t ports;
    /* Never set if the writer lacks this library, and then nothing is held back. */
    atomic_bool has_writer;
    _Atomic uint64_t marks_made;
    uint64_t bytes_written;
    /* The reader's own. */
    _Alignas(64) uint64_t marks_passed, bytes_due, bytes_read;
    /* A ring, with the end of each write and the time when it is due. */
    _Alignas(64) struct mark { uint64_t end, due; } marks[MARKS];
};

static struct stream *ledger;
static uint64_t delay;
static struct connection { struct stream *in, *out; } connections[DESCRIPTORS];

static ssize_t (*real_sendmsg)(int, const struct msghdr *, int);
static ssize_t (*real_readv)(int, const struct iovec *, int);
static ssize_t (*real_writev)(int, const struct iovec *, int);

static void fail(const char *cause) {
    fprintf(stderr, "delayed link: %s\n", cause);
    abort();
}

__attribute__((constructor)) static void open_ledger(void) {
    const char *path = getenv("DELAY_LEDGER"), *microseconds = getenv("DELAY_MICROSECONDS");
    if (!path || !microseconds) fail("start the program with bench/mpirun-with-delay");
    delay = 1000 * strtoull(microseconds, NULL, 10);
    real_sendmsg = dlsym(RTLD_NEXT, "sendmsg");
    real_readv = dlsym(RTLD_NEXT, "readv");
    real_writev = dlsym(RTLD_NEXT, "writev");

    size_t size = STREAMS * sizeof *ledger;
    int file = open(path, O_RDWR);
    if (file < 0 || ftruncate(file, size) != 0) fail("cannot open the ledger");
    ledger = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (ledger == MAP_FAILED) fail("cannot map the ledger");
    close(file);
}

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

/* Whichever end comes first claims the stream. */
static struct stream *stream_between(in_port_t from, in_port_t to) {
    uint32_t ports = (uint32_t)from << 16 | to;
    for (struct stream *stream = ledger; stream < ledger + STREAMS; stream++) {
        uint32_t found = 0;
        if (atomic_compare_exchange_strong(&stream->ports, &found, ports) || found == ports) return stream;
    }
    fail("too many connections");
    return NULL;
}

/* NULL unless the descriptor is a connected IPv4 socket. */
static struct connection *connection_of(int descriptor) {
    if (descriptor < 0 || descriptor >= DESCRIPTORS) return NULL;
    struct connection *connection = &connections[descriptor];
    if (connection->out) return connection;

    struct sockaddr_in here, there;
    socklen_t length = sizeof here;
    if (getpeername(descriptor, (struct sockaddr *)&there, &length) != 0 || there.sin_family != AF_INET) return NULL;
    if (getsockname(descriptor, (struct sockaddr *)&here, &length) != 0) return NULL;
    connection->in = stream_between(there.sin_port, here.sin_port);
    connection->out = stream_between(here.sin_port, there.sin_port);
    connection->out->has_writer = true;
    return connection;
}

static ssize_t transmit(struct stream *stream, int descriptor, const struct msghdr *message, int flags) {
    ssize_t sent = real_sendmsg(descriptor, message, flags);
    if (sent > 0) {
        stream->bytes_written += sent;
        stream->marks[stream->marks_made % MARKS] = (struct mark){stream->bytes_written, now() + delay};
        stream->marks_made++;
    }
    return sent;
}

/* How many bytes the reader may have by now. */
static size_t allowance(struct stream *stream) {
    if (!stream->has_writer) return SIZE_MAX;
    uint64_t made = stream->marks_made, time = now();
    if (made - stream->marks_passed >= MARKS) fail("too many writes are on their way");
    while (stream->marks_passed < made && stream->marks[stream->marks_passed % MARKS].due <= time) {
        stream->bytes_due = stream->marks[stream->marks_passed++ % MARKS].end;
    }
    /* The reader can be ahead, by what it read just as the writer first appeared. */
    return stream->bytes_due > stream->bytes_read ? stream->bytes_due - stream->bytes_read : 0;
}

static ssize_t receive(struct stream *stream, int descriptor, const struct iovec *parts, int count, int flags) {
    size_t left = allowance(stream);
    if (left == 0) {
        if (stream->marks_passed == stream->marks_made) {
            /* With nothing on its way, the reader must still learn of an error or of the stream's end. */
            ssize_t peeked = recvfrom(descriptor, &(char){0}, 1, flags | MSG_PEEK, NULL, NULL);
            if (peeked <= 0) return peeked;
        }
        errno = EAGAIN;
        return -1;
    }
    struct iovec allowed[count];
    for (int part = 0; part < count; part++) {
        allowed[part] = (struct iovec){parts[part].iov_base, parts[part].iov_len < left ? parts[part].iov_len : left};
        left -= allowed[part].iov_len;
    }
    ssize_t received = recvmsg(descriptor, &(struct msghdr){.msg_iov = allowed, .msg_iovlen = count}, flags);
    if (received > 0 && !(flags & MSG_PEEK)) stream->bytes_read += received;
    return received;
}

ssize_t sendmsg(int descriptor, const struct msghdr *message, int flags) {
    struct connection *connection = connection_of(descriptor);
    if (!connection) return real_sendmsg(descriptor, message, flags);
    return transmit(connection->out, descriptor, message, flags);
}

ssize_t send(int descriptor, const void *data, size_t length, int flags) {
    struct iovec part = {(void *)data, length};
    return sendmsg(descriptor, &(struct msghdr){.msg_iov = &part, .msg_iovlen = 1}, flags);
}

ssize_t writev(int descriptor, const struct iovec *parts, int count) {
    if (!connection_of(descriptor)) return real_writev(descriptor, parts, count);
    return sendmsg(descriptor, &(struct msghdr){.msg_iov = (struct iovec *)parts, .msg_iovlen = count}, 0);
}

ssize_t recv(int descriptor, void *data, size_t length, int flags) {
    struct connection *connection = connection_of(descriptor);
    if (!connection) return recvfrom(descriptor, data, length, flags, NULL, NULL);
    return receive(connection->in, descriptor, &(struct iovec){data, length}, 1, flags);
}

ssize_t readv(int descriptor, const struct iovec *parts, int count) {
    struct connection *connection = connection_of(descriptor);
    if (!connection || count <= 0) return real_readv(descriptor, parts, count);
    return receive(connection->in, descriptor, parts, count, 0);
}

int close(int descriptor) {
    if (descriptor >= 0 && descriptor < DESCRIPTORS) connections[descriptor] = (struct connection){0};
    /* Looked up here, because other libraries' constructors close files before ours has run. */
    int (*real_close)(int) = dlsym(RTLD_NEXT, "close");
    return real_close(descriptor);
}
