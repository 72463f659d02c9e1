// Runs each function of a kernel on several argument values, one process to a run, and prints its calls.
// Memory is made up a page at a time when it is first touched, so any pointer that a kernel computes is readable.
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <cstring>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "pto/pto-inst.hpp"

namespace {
constexpr int SEEDS = 8, MAX_CALLS = 5000;
constexpr uint64_t PAGE = 4096, BUFFER_SPACING = 1ull << 38;
constexpr int64_t NUMBERS[] = {1, 2, 3, 0, 4, 5, 7, 16, 17, 64, 130, 300, 1000};

struct Buffer {
  int element_size;
  bool is_float;
};
std::vector<Buffer> buffers;
std::set<uint64_t> mapped, written;
std::string line, log_text;
bool with_sync, with_addresses;
int seed, numbers_drawn, calls;

uint64_t mix(uint64_t x) {
  x = (x ^ x >> 31) * 0x9e3779b97f4a7c15 + seed;
  return (x ^ x >> 29) * 0xbf58476d1ce4e5b9 >> 20;
}

// Seed 0 is all zeros and seed 1 all ones; later seeds draw from more and more of the table.
int64_t number(uint64_t key) {
  return seed < 2 ? seed : NUMBERS[mix(key + 1) % (seed * std::size(NUMBERS) / (SEEDS - 1))];
}

[[noreturn]] void finish(const char *how) {
  log_text += how;
  fwrite(log_text.data(), 1, log_text.size(), stdout);
  fflush(stdout);
  _exit(0);
}

// Stores are seen as faults on read-only pages, and are logged before the next call.
void log_stores() {
  for (uint64_t page : written) {
    size_t contents = std::hash<std::string_view>()({(char *)page, PAGE});
    log_text += "stores to page " + std::to_string(page) + " leave " + std::to_string(contents) + "\n";
    mprotect((void *)page, PAGE, PROT_READ);
  }
  written.clear();
}

void on_fault(int, siginfo_t *info, void *) {
  uint64_t page = (uint64_t)info->si_addr / PAGE * PAGE, index = page / BUFFER_SPACING - 1;
  if (!mapped.insert(page).second) {
    written.insert(page);
    mprotect((void *)page, PAGE, PROT_READ | PROT_WRITE);
    return;
  }
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
  if (!page || mmap((void *)page, PAGE, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED) finish("cut short\n");
  Buffer buffer = index < buffers.size() ? buffers[index] : Buffer{4, false};
  for (uint64_t at = page; at < page + PAGE; at += buffer.element_size) {
    int64_t value = number(at);
    float real = value;
    memcpy((void *)at, buffer.is_float && buffer.element_size == 4 ? (void *)&real : &value, buffer.element_size);
  }
  mprotect((void *)page, PAGE, PROT_READ);
}

[[noreturn]] void run_child(void (*run)()) {
  struct sigaction action = {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
  // A division by zero, an index out of bounds or an endless loop has no meaning to compare, but the calls before it do.
  for (int cause : {SIGFPE, SIGILL, SIGTRAP, SIGVTALRM}) signal(cause, [](int) { finish("cut short\n"); });
  itimerval limit = {{}, {1, 0}};
  setitimer(ITIMER_VIRTUAL, &limit, nullptr);
  run();
  log_stores();
  finish("done\n");
}
}  // namespace

int64_t get_block_idx() { return number(101); }
int64_t get_block_num() { return get_block_idx() + 1 + number(102); }
int64_t get_subblockid() { return seed % 4 == 3; }
int64_t get_subblockdim() { return 2; }

namespace rec {
bool logs_sync() { return with_sync; }
int64_t next_number() { return number(numbers_drawn++); }

void *next_buffer(int element_size, bool is_float) {
  buffers.push_back({element_size, is_float});
  return (void *)(buffers.size() * BUFFER_SPACING + BUFFER_SPACING / 2);
}

void text(const char *words) { (line += ' ') += words; }
void integer(int64_t value) { (line += ' ') += std::to_string(value); }

void real(double value) {
  char digits[32];
  (line += ' ').append(digits, std::to_chars(digits, digits + sizeof digits, value).ptr);
}

void address(uint64_t value) {
  bool is_local = value / LOCAL_MEMORY == 1;
  text(is_local ? "local" : "gm");
  if (with_addresses || !is_local) integer(is_local ? value - LOCAL_MEMORY : value);
}

// g++ writes a signature as `result name(parameters) [with T = ...; A = {...}]`.
void type_in(const char *signature) {
  std::string_view type = strstr(signature, "T = ") + strlen("T = ");
  line.append(" (").append(type.substr(0, type.size() - 1)) += ')';
}

void begin(const char *signature) {
  log_stores();
  std::string_view all = signature, name = all.substr(0, all.find('('));
  name.remove_prefix(name.rfind(' ') + 1);
  line = name.substr(name.starts_with("pto::") ? strlen("pto::") : 0);
  if (size_t start = all.find("[with "); start != all.npos) {
    std::string_view given = all.substr(start, all.find("; A = {") - start);  // The arguments show their own types.
    if (given != "[with T = {}") line.append(" ").append(given) += ']';
  }
}

int64_t end() {
  (log_text += line) += '\n';
  if (++calls == MAX_CALLS) finish("too long\n");
  return number(std::hash<std::string>()(line));
}

void run_seeds(const char *name, void (*run)()) {
  for (seed = 0; seed < SEEDS; ++seed) {
    printf("\f%s, seed %d\n", name, seed);
    fflush(stdout);
    int status;
    if (!fork()) run_child(run);
    wait(&status);
    if (status) puts("crashed");
  }
}
}  // namespace rec

void run_side(int side);

// Arguments: the side to run, then whether to log sync and local addresses, each 0 or 1.
int main(int, char **argv) {
  with_sync = *argv[2] == '1';
  with_addresses = *argv[3] == '1';
  run_side(*argv[1] - '0');
}
