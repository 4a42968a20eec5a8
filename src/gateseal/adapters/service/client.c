/* The compiled hook client. It stands in front of the Python one, whose command it is given:
 *
 *     gateseal-hook PYTHON -I -S client.py HOST HOME [POLICY]
 *
 * It hands the host's bytes to the warm service, unread, and writes out the answer
 * (gate/wire.py has the protocol). On anything but a whole answer it becomes that command.
 * If it cannot even do that, it exits 2, which blocks the call.
 */
#define _DEFAULT_SOURCE
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

enum { PYTHON = 1, ISOLATED, NO_SITE, SCRIPT, HOST, HOME, POLICY }; /* the arguments */
enum { BLOCK = 2, DEADLINE_SECONDS = 3500, SILENCE_SECONDS = 10, LIMIT = 64 * 1024 * 1024 };

struct bytes { char *start; size_t size; };
struct answer { int code; struct bytes out, err; };

static pid_t parent;

static bool write_all(int descriptor, struct bytes rest) {
    while (rest.size) {
        ssize_t written = write(descriptor, rest.start, rest.size);
        if (written <= 0) return false;
        rest.start += written, rest.size -= (size_t)written;
    }
    return true;
}

static _Noreturn void fail(const char *step) {
    dprintf(2, "Gateseal blocked this action: its hook could not %s (%s).\n", step, strerror(errno));
    _exit(BLOCK);
}

/* Refuse before the host's own timeout, at which it would let the call run. */
static void run_out_of_time(int number) {
    static char said[] = "Gateseal blocked this action: it ran out of time. Tell the user.\n";
    (void)number;
    write_all(2, (struct bytes){said, sizeof said - 1});
    _exit(BLOCK);
}

/* A signal that the host has blocked is blocked here too, and the alarm has to be heard. */
static void keep_deadline(void) {
    sigset_t only_alarm;
    sigemptyset(&only_alarm);
    sigaddset(&only_alarm, SIGALRM);
    signal(SIGALRM, run_out_of_time);
    sigprocmask(SIG_UNBLOCK, &only_alarm, NULL);
    alarm(DEADLINE_SECONDS);
}

/* One byte past the limit is kept, so that the gate refuses the event and does not judge a part. */
static struct bytes read_payload(void) {
    struct bytes payload = {malloc(LIMIT + 1), 0};
    if (payload.start) payload.size = fread(payload.start, 1, LIMIT + 1, stdin);
    if (!payload.start || ferror(stdin)) fail("read the event");
    return payload;
}

/* macOS reports that a reader has gone only to those who ask whether they can write. */
static bool host_is_present(void) {
    struct pollfd reader = {.fd = 2, .events = POLLOUT};
    return getppid() == parent && poll(&reader, 1, 0) >= 0 && !(reader.revents & (POLLHUP | POLLERR));
}

static bool connect_to(int service, const char *name) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", name);
    return connect(service, (struct sockaddr *)&address, sizeof address) == 0;
}

static bool find_service(int service, const char *home) {
    if (access("/run/gateseal-isolated", F_OK) == 0)
        return connect_to(service, "/run/gateseal-isolated/gate.sock");
    if (chdir(home) != 0) return false; /* a socket's name is limited to about 100 bytes */
    const char *cycle = getenv("GATESEAL_CYCLE");
    if (cycle && *cycle && cycle[strspn(cycle, "0123456789")] == '\0') {
        char name[64];
        snprintf(name, sizeof name, "cycle-%s.sock", cycle);
        if (connect_to(service, name)) return true;
        if (errno != ENOENT) return false; /* no other policy stands in for the cycle's own */
    }
    return connect_to(service, "service.sock");
}

/* Only the variables that variables.txt names are sent. The host's API keys stay here. */
static bool send_request(int service, char **argv, const char *nonce, struct bytes payload) {
    char path[4096], name[128], length[32], *folder_end = strrchr(argv[SCRIPT], '/');
    struct stat script;
    struct bytes header = {0};
    if (!folder_end || stat(argv[SCRIPT], &script) != 0) return false;
    snprintf(path, sizeof path, "%.*s/variables.txt", (int)(folder_end - argv[SCRIPT]), argv[SCRIPT]);
    FILE *names = fopen(path, "re"), *fields = open_memstream(&header.start, &header.size);
    if (!names || !fields) return false;
    fprintf(fields, "hook%c%s%c%lld%09ld%c%s%c%s%c%s%c", 0, argv[SCRIPT], 0,
            (long long)script.st_mtim.tv_sec, script.st_mtim.tv_nsec, 0, nonce, 0, argv[HOST], 0,
            argv[POLICY] ? argv[POLICY] : "", 0);
    while (fscanf(names, "%127s", name) == 1)
        if (getenv(name)) fprintf(fields, "%s=%s%c", name, getenv(name), 0);
    fputc(0, fields);
    if (ferror(names) || ferror(fields) || fclose(fields) != 0) return false;
    snprintf(length, sizeof length, "%010zu", header.size + payload.size);
    return write_all(service, (struct bytes){length, 10}) && write_all(service, header) &&
           write_all(service, payload);
}

/* After any probes: "=", ten digits of length, a digit, NUL, stdout, NUL, stderr. */
static bool read_answer(FILE *replies, int service, struct answer *answer) {
    int mark;
    while ((mark = getc(replies)) == '?')
        if (write(service, host_is_present() ? "y" : "n", 1) != 1) return false;
    char digits[11] = {0};
    if (mark != '=' || fread(digits, 1, 10, replies) != 10 || strspn(digits, "0123456789") != 10)
        return false;
    unsigned long long size = strtoull(digits, NULL, 10);
    char *body = size >= 3 && size <= LIMIT ? malloc(size) : NULL;
    if (!body) return false;
    char *cut = fread(body, 1, size, replies) == size ? memchr(body + 2, 0, size - 2) : NULL;
    if (!cut || body[0] < '0' || body[0] > '9' || body[1] != 0) {
        free(body);
        return false;
    }
    answer->code = body[0] - '0';
    answer->out = (struct bytes){body + 2, (size_t)(cut - body) - 2};
    answer->err = (struct bytes){cut + 1, size - (size_t)(cut - body) - 1};
    return true;
}

static bool ask_service(char **argv, const char *nonce, struct bytes payload, struct answer *answer) {
    struct timeval silence = {.tv_sec = SILENCE_SECONDS};
    int service = socket(AF_UNIX, SOCK_STREAM, 0);
    FILE *replies = service < 0 ? NULL : fdopen(service, "r");
    if (!replies) return false;
    bool answered = setsockopt(service, SOL_SOCKET, SO_RCVTIMEO, &silence, sizeof silence) == 0 &&
                    setsockopt(service, SOL_SOCKET, SO_SNDTIMEO, &silence, sizeof silence) == 0 &&
                    find_service(service, argv[HOME]) && send_request(service, argv, nonce, payload) &&
                    read_answer(replies, service, answer);
    fclose(replies);
    return answered;
}

/* Python gets the event through a pipe, and the nonce that finds an answer which was sealed but
 * lost. The nonce is an argument, since a project's settings can set a variable. */
static _Noreturn void become_python(char **argv, char *nonce, struct bytes payload) {
    char parent_id[32];
    snprintf(parent_id, sizeof parent_id, "%ld", (long)parent);
    int ends[2];
    pid_t writer = pipe(ends) == 0 ? fork() : -1;
    if (writer == 0) {
        close(ends[0]);
        _exit(!write_all(ends[1], payload));
    }
    if (writer > 0 && close(ends[1]) == 0 && dup2(ends[0], 0) == 0 && close(ends[0]) == 0)
        execl(argv[PYTHON], argv[PYTHON], argv[ISOLATED], argv[NO_SITE], argv[SCRIPT], "--asked", nonce,
              parent_id, argv[HOST], argv[HOME], argv[POLICY], (char *)NULL);
    fail("start Python");
}

int main(int argc, char **argv) {
    parent = getppid();
    signal(SIGPIPE, SIG_IGN);
    keep_deadline();
    errno = EINVAL;
    if (argc != POLICY && argc != POLICY + 1) fail("use its arguments");

    unsigned long long drawn[2];
    char nonce[33];
    if (getentropy(drawn, sizeof drawn) != 0) fail("draw a random number");
    snprintf(nonce, sizeof nonce, "%016llx%016llx", drawn[0], drawn[1]);

    struct bytes payload = read_payload();
    struct answer answer;
    if (!ask_service(argv, nonce, payload, &answer)) become_python(argv, nonce, payload);
    if (!write_all(2, answer.err) || !write_all(1, answer.out)) fail("give its answer");
    _exit(answer.code);
}
