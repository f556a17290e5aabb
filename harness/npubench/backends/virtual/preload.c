/* Shows an unmodified XRT a virtual NPU: its paths lead into the folder NPUBENCH_VIRTUAL_NPU, and
 * its ioctls go to the driver that listens on a socket there. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define MOVED(path) moved(path, (char[PATH_MAX]){0})

enum { CONFIG_HWCTX = 0x42, CREATE_BO = 0x43, GET_INFO = 0x47, TIMELINE_WAIT = 0xCA };
enum { ONE_RANGE_BYTES = 24 }; /* of the table that describes the program's own memory */

static const char NODE[] = "/dev/accel/accel0";
static const char PCI_DEVICES[] = "/sys/bus/pci/devices/";
/* These hide any real NPU. */
static const char *const REPLACED[] = {"/dev/accel", "/sys/class/accel", "/sys/devices/virtual-npu",
                                       "/sys/bus/pci/drivers/amdxdna"};

static char root[PATH_MAX / 2];
static int connection = -1;
static uint64_t client; /* a forked child keeps it, as it keeps the open device */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void after_fork(void) {
  if (connection >= 0) close(connection);
  connection = -1;
  pthread_mutex_init(&turn, NULL);
}

__attribute__((constructor)) static void start(void) {
  const char *folder = getenv("NPUBENCH_VIRTUAL_NPU");
  if (!folder) return;
  snprintf(root, sizeof root, "%s", folder);
  /* Makes each sync an ioctl. It is set here because shells drop a name that has a dot. */
  setenv("Debug.force_driver_sync", "true", 1);
  pthread_atfork(NULL, NULL, after_fork);
}

static int starts(const char *path, const char *prefix) {
  return !strncmp(path, prefix, strlen(prefix));
}

static const char *moved(const char *path, char *buffer) {
  if (!*root || !path) return path;
  int is_replaced = 0, before = errno;
  for (size_t i = 0; i < sizeof REPLACED / sizeof *REPLACED; i++)
    is_replaced |= starts(path, REPLACED[i]);
  int is_device = starts(path, PCI_DEVICES) && path[strlen(PCI_DEVICES)];
  if (!is_replaced && !is_device) return path;
  if (snprintf(buffer, PATH_MAX, "%s%s", root, path) >= PATH_MAX) return path;
  is_replaced = is_replaced || !access(buffer, F_OK);
  errno = before;
  return is_replaced ? buffer : path;
}

static int is_node(int fd) {
  struct stat file, node;
  return *root && !fstat(fd, &file) && !stat(NODE, &node) && file.st_dev == node.st_dev &&
         file.st_ino == node.st_ino;
}

int stat(const char *path, struct stat *out) { return REAL(stat)(MOVED(path), out); }
int stat64(const char *path, struct stat64 *out) { return REAL(stat64)(MOVED(path), out); }
int lstat(const char *path, struct stat *out) { return REAL(lstat)(MOVED(path), out); }
int lstat64(const char *path, struct stat64 *out) { return REAL(lstat64)(MOVED(path), out); }
DIR *opendir(const char *path) { return REAL(opendir)(MOVED(path)); }
FILE *fopen(const char *path, const char *mode) { return REAL(fopen)(MOVED(path), mode); }
FILE *fopen64(const char *path, const char *mode) { return REAL(fopen64)(MOVED(path), mode); }

#define OPEN_IN(folder)               \
  va_list rest;                       \
  va_start(rest, flags);              \
  mode_t mode = va_arg(rest, mode_t); \
  va_end(rest);                       \
  return REAL(openat)(folder, MOVED(path), flags, mode)

int open(const char *path, int flags, ...) { OPEN_IN(AT_FDCWD); }
int open64(const char *path, int flags, ...) { OPEN_IN(AT_FDCWD); }
int openat(int folder, const char *path, int flags, ...) { OPEN_IN(folder); }

/* XRT wants the device to resolve to a place under /sys/devices. */
char *realpath(const char *path, char *out) {
  const char *place = MOVED(path);
  char *resolved = REAL(realpath)(place, out);
  if (resolved && place != path && starts(resolved, root))
    memmove(resolved, resolved + strlen(root), strlen(resolved) - strlen(root) + 1);
  return resolved;
}

/* What a fortified build of XRT calls instead. */
int __open_2(const char *path, int flags) { return open(path, flags); }
char *__realpath_chk(const char *path, char *out, size_t size) {
  return size < PATH_MAX ? (abort(), NULL) : realpath(path, out);
}

/* Locking the heap would need more than the usual memlock limit. */
void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
  if (flags & MAP_LOCKED && is_node(fd)) flags &= ~MAP_LOCKED;
  return mmap64(address, size, protection, flags, fd, offset);
}

static int transfer(int is_sending, void *data, size_t size) {
  for (char *at = data; size;) {
    ssize_t done = is_sending ? send(connection, at, size, MSG_NOSIGNAL)
                              : recv(connection, at, size, 0);
    if (done > 0) at += done, size -= done;
    else if (!done || errno != EINTR) return 0;
  }
  return 1;
}

static int put(void *data, size_t size) { return transfer(1, data, size); }
static int get(void *data, size_t size) { return transfer(0, data, size); }

static int is_connected(void) {
  if (connection >= 0) return 1;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  if (!client) client = (uint64_t)getpid() << 32 | now.tv_nsec;
  /* The folder's own name may be too long for a socket's address. */
  int folder = open(root, O_PATH | O_CLOEXEC);
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/driver", folder);
  connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  int failed = connect(connection, (struct sockaddr *)&address, sizeof address);
  close(folder);
  return !failed && put(&client, sizeof client);
}

static uint32_t block_size_of(uint32_t number, const char *argument) {
  const uint32_t *words = (const uint32_t *)argument;
  switch (number) {
    case GET_INFO: return words[1];
    case CONFIG_HWCTX: return words[1] ? 0 : words[4];
    case CREATE_BO: return words[2] || words[3] ? ONE_RANGE_BYTES : 0;
    case TIMELINE_WAIT: return sizeof(uint64_t);
    default: return 0;
  }
}

/* Sends the number, the argument and the one block that it points to. Gets errno and both back. */
static int forward(uint32_t number, char *argument, uint32_t size) {
  uint32_t block_size = block_size_of(number, argument);
  void *block = block_size ? *(void **)(argument + 8) : NULL;
  uint32_t header[] = {number, size, block_size}, error;
  pthread_mutex_lock(&turn);
  int is_answered = is_connected() && put(header, sizeof header) && put(argument, size) &&
                    put(block, block_size) && get(&error, sizeof error) && get(argument, size) &&
                    get(block, block_size);
  pthread_mutex_unlock(&turn);
  if (!is_answered) error = ENODEV;
  return error ? (errno = error, -1) : 0;
}

int ioctl(int fd, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void *argument = va_arg(rest, void *);
  va_end(rest);
  if (_IOC_TYPE(request) == 'd' && is_node(fd))
    return forward(_IOC_NR(request), argument, _IOC_SIZE(request));
  return REAL(ioctl)(fd, request, argument);
}
