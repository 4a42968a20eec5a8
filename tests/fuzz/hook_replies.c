/* libFuzzer's way into the compiled hook client's reading of replies. */
#define main client_main
#include "../../src/gateseal/adapters/service/client.c"
#undef main

#include <assert.h>
#include <fcntl.h>

int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size) {
    static int nowhere;
    if (!nowhere) nowhere = open("/dev/null", O_WRONLY);
    FILE *replies = size ? fmemopen((void *)data, size, "r") : NULL;
    if (!replies) return 0;
    struct answer answer;
    if (read_answer(replies, nowhere, &answer)) {
        /* Whatever was taken, written out again as a reply, is what came after the probes. */
        struct bytes again = {0};
        FILE *written = open_memstream(&again.start, &again.size);
        fprintf(written, "=%010zu%d%c", answer.out.size + answer.err.size + 3, answer.code, 0);
        fwrite(answer.out.start, 1, answer.out.size, written);
        fputc(0, written);
        fwrite(answer.err.start, 1, answer.err.size, written);
        fclose(written);
        while (*data == '?') data++, size--;
        assert(again.size <= size && memcmp(again.start, data, again.size) == 0);
        free(again.start);
        free(answer.out.start - 2);
    }
    fclose(replies);
    return 0;
}
