// A profiler in miniature. NVTX loads it through NVTX_INJECTION64_PATH, and it writes a line to INJECTION_LOG for each
// call: what, thread, domain, id, colour, category, payload, and the message in hexadecimal. With no log it only listens.
// It declares what it needs of NVTX's stable binary interface, so that it builds with no CUDA headers.
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CALLBACKS_TABLE = 1, DOMAIN_MODULE = 5 };
enum { MARK = 1, START, END, PUSH, POP, NAME_CATEGORY = 8, REGISTER_STRING = 10, CREATE_DOMAIN = 12 };
enum { INT64_PAYLOAD = 2, DOUBLE_PAYLOAD = 3 };

typedef void (*Function)(void);
typedef struct {
  size_t size;
  int (*module_table)(int module, Function*** table, unsigned* count);
} Callbacks;
typedef struct {
  uint16_t version, size;
  uint32_t category;
  int32_t color_type;
  uint32_t color;
  int32_t payload_type, reserved;
  union {
    int64_t whole;
    double real;
  } payload;
  int32_t message_type;
  const char* message;  // a registered string's handle is its text, here
} Attributes;

static FILE* log_file;
static uint64_t last_id;

static void write_text(const char* text) {
  for (; text && *text; ++text) fprintf(log_file, "%02x", (unsigned char)*text);
}

static void record(const char* what, const char* domain, uint64_t id, const Attributes* given) {
  if (!log_file) return;
  flockfile(log_file);
  fprintf(log_file, "%s,%lu,", what, (unsigned long)pthread_self());
  write_text(domain);
  fprintf(log_file, ",%" PRIu64 ",%u,%u,", id, given->color, given->category);
  if (given->payload_type == INT64_PAYLOAD) fprintf(log_file, "%" PRId64, given->payload.whole);
  else if (given->payload_type == DOUBLE_PAYLOAD) fprintf(log_file, "%#.17g", given->payload.real);
  else if (given->payload_type) fputs("[]", log_file);
  fputc(',', log_file);
  write_text(given->message_type ? given->message : NULL);
  fputc('\n', log_file);
  fflush(log_file);
  funlockfile(log_file);
}

static void record_name(const char* what, const char* domain, uint64_t id, const char* name) {
  record(what, domain, id, &(Attributes){.message_type = 1, .message = name});
}

static void mark(const char* domain, const Attributes* given) { record("mark", domain, 0, given); }
static void end(const char* domain, uint64_t id) { record_name("end", domain, id, NULL); }
static void name_category(const char* domain, uint32_t id, const char* name) { record_name("category", domain, id, name); }

static uint64_t start(const char* domain, const Attributes* given) {
  uint64_t id = __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED);
  record("start", domain, id, given);
  return id;
}

static int push(const char* domain, const Attributes* given) {
  record("push", domain, 0, given);
  return 0;
}

static int pop(const char* domain) {
  record_name("pop", domain, 0, NULL);
  return 0;
}

static const char* register_string(const char* domain, const char* text) {
  record_name("register", domain, 0, text);
  return strdup(text);
}

static const char* create_domain(const char* name) {
  record_name("domain", name, 0, NULL);
  return strdup(name);
}

int InitializeInjectionNvtx2(const void* (*export_table)(uint32_t)) {
  const Callbacks* callbacks = export_table(CALLBACKS_TABLE);
  const char* path = getenv("INJECTION_LOG");
  Function** table;
  unsigned count;
  if (!callbacks || !callbacks->module_table(DOMAIN_MODULE, &table, &count)) return 0;
  if (path && !log_file) log_file = fopen(path, "a");
  *table[MARK] = (Function)mark;
  *table[START] = (Function)start;
  *table[END] = (Function)end;
  *table[PUSH] = (Function)push;
  *table[POP] = (Function)pop;
  *table[NAME_CATEGORY] = (Function)name_category;
  *table[REGISTER_STRING] = (Function)register_string;
  *table[CREATE_DOMAIN] = (Function)create_domain;
  return 1;
}
