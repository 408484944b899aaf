// The helper makes the system calls that package forkmodel asks for, and reports what it sees. It decides nothing.
//
//   helper PIPES [start] <requests >replies
//
// A request is a line of the form "PROCESS VERB ARGUMENT...", and gets one line in reply. The helper passes each request
// through a FIFO in the directory PIPES to one of its numbered processes, which stay in the background with their files
// and mappings. With "start", it first starts process 0.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { max_arguments = 7, max_line = 4096, piece_size = 16 * 4096, reply_timeout_ms = 120000 };

static const char *pipes;
static FILE *requests, *replies;

// open_pipe opens the FIFO of a process, or for -1 the FIFO that carries all replies.
static int open_pipe(long process, int flags) {
  char path[max_line];
  snprintf(path, sizeof path, "%s/%ld", pipes, process);
  mkfifo(path, 0600);
  return open(path, flags);
}

static long result_of(long value) { return value < 0 ? -errno : value; }

// fill writes the same bytes as pattern in content.go.
static void fill(uint8_t *to, long size, uint64_t seed) {
  for (long i = 0; i < size; i++) {
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    to[i] = seed >> 56;
  }
}

// print_sums prints the CRC-32 of each piece, so that a mismatch shows where the wrong bytes are.
static void print_sums(const uint8_t *bytes, long size) {
  static uint32_t table[256];
  if (table[255] == 0) {
    for (uint32_t i = 0; i < 256; i++) {
      table[i] = i;
      for (int bit = 0; bit < 8; bit++) table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320 : 0);
    }
  }
  for (long start = 0; start < size; start += piece_size) {
    uint32_t sum = ~0u;
    for (long i = start; i < size && i < start + piece_size; i++) sum = table[(sum ^ bytes[i]) & 255] ^ sum >> 8;
    fprintf(replies, " %08x", ~sum);
  }
}

// print_entries prints the next few entries of a directory, or all that are left, each as NAME:INODE.
static void print_entries(int fd, int all) {
  _Alignas(struct dirent64) char buffer[96];
  long size;
  do {
    size = getdents64(fd, buffer, sizeof buffer);
    for (long at = 0; at < size;) {
      struct dirent64 *entry = (struct dirent64 *)(buffer + at);
      if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
        fprintf(replies, " %s:%ju", entry->d_name, (uintmax_t)entry->d_ino);
      }
      at += entry->d_reclen;
    }
  } while (all && size > 0);
}

// describe prints "INODE|MTIME|CTIME|MODE LINKS ATTRIBUTE|CONTENT" for an open file.
static void describe(int fd) {
  struct stat info;
  if (fstat(fd, &info) < 0) {
    fprintf(replies, "%d", -errno);
    return;
  }
  static char text[max_line];
  long size = fgetxattr(fd, "user.model", text, sizeof text);
  fprintf(replies, "%ju|%ld.%09ld|%ld.%09ld|%o %ju %.*s|", (uintmax_t)info.st_ino, info.st_mtim.tv_sec,
          info.st_mtim.tv_nsec, info.st_ctim.tv_sec, info.st_ctim.tv_nsec, info.st_mode,
          S_ISDIR(info.st_mode) ? 0 : (uintmax_t)info.st_nlink, size < 0 ? 0 : (int)size, text);

  if (S_ISDIR(info.st_mode)) {
    print_entries(fd, 1);
  } else if (S_ISLNK(info.st_mode)) {
    size = readlinkat(fd, "", text, sizeof text);
    fprintf(replies, "%.*s", size < 0 ? 0 : (int)size, text);
  } else {
    // One byte more than the size would show a file that is longer than it says.
    uint8_t *content = malloc(info.st_size + 1);
    size = result_of(pread(fd, content, info.st_size + 1, 0));
    fprintf(replies, "%ld", size);
    print_sums(content, size);
    free(content);
  }
}

static void describe_path(const char *path) {
  int fd = open(path, O_RDONLY | O_NOFOLLOW);
  if (fd < 0 && errno == ELOOP) fd = open(path, O_PATH | O_NOFOLLOW);
  if (fd < 0) {
    fprintf(replies, "%d", -errno);
    return;
  }
  describe(fd);
  close(fd);
}

// renumber moves a new descriptor to the number that the model chose.
static long renumber(int fd, int number) {
  if (fd < 0) return -errno;
  dup2(fd, number);
  return close(fd);
}

// write_pattern writes at an offset, or for -1 at the file's own position.
static long write_pattern(int fd, long offset, long size, long seed) {
  uint8_t *content = malloc(size);
  fill(content, size, seed);
  long written = result_of(offset < 0 ? write(fd, content, size) : pwrite(fd, content, size, offset));
  free(content);
  return written;
}

// start_process forks. It returns true in the child, which then reads the requests of the given process.
static int start_process(long process) {
  FILE *own = fdopen(open_pipe(process, O_RDWR), "r");
  if (fork() != 0) {
    fclose(own);
    return 0;
  }
  if (requests != NULL) fclose(requests);
  requests = own;
  return 1;
}

// answer carries out one request. An argument is a number, or a string with a quote in front.
static void answer(char *line) {
  const char *verb = strtok(line, " \n");
  long arg[max_arguments] = {0};
  char *word;
  for (int i = 0; i < max_arguments && (word = strtok(NULL, " \n")) != NULL; i++) {
    arg[i] = word[0] == '\'' ? (long)(word + 1) : strtol(word, NULL, 10);
  }

  if (strcmp(verb, "call") == 0) {
    fprintf(replies, "%ld", result_of(syscall(arg[0], arg[1], arg[2], arg[3], arg[4], arg[5], arg[6])));
  } else if (strcmp(verb, "open") == 0) {
    fprintf(replies, "%ld", renumber(open((char *)arg[1], arg[2], 0644), arg[0]));
  } else if (strcmp(verb, "memfd") == 0) {
    fprintf(replies, "%ld", renumber(memfd_create("model", 0), arg[0]));
  } else if (strcmp(verb, "write") == 0) {
    fprintf(replies, "%ld", write_pattern(arg[0], arg[1], arg[2], arg[3]));
  } else if (strcmp(verb, "fill") == 0) {
    fill((uint8_t *)arg[0], arg[1], arg[2]);
  } else if (strcmp(verb, "sum") == 0) {
    print_sums((uint8_t *)arg[0], arg[1]);
  } else if (strcmp(verb, "describe") == 0) {
    describe(arg[0]);
  } else if (strcmp(verb, "look") == 0) {
    describe_path((char *)arg[0]);
  } else if (strcmp(verb, "list") == 0) {
    print_entries(arg[0], arg[1]);
  } else if (strcmp(verb, "df") == 0) {
    struct statvfs disk;
    statvfs(".", &disk);
    fprintf(replies, "%ju", (uintmax_t)((disk.f_blocks - disk.f_bfree) * disk.f_frsize));
  } else if (strcmp(verb, "fork") == 0) {
    if (start_process(arg[0])) return;
  } else if (strcmp(verb, "exit") == 0) {
    dprintf(fileno(replies), "pid %d\n", getpid());
    _exit(0);
  } else {
    fprintf(replies, "unknown verb");
  }
  fprintf(replies, "\n");
  fflush(replies);
}

static void report_fault(int number, siginfo_t *info, void *context) {
  (void)context;
  dprintf(fileno(replies), "signal %d at address %ld\n", number, (long)info->si_addr);
  _exit(1);
}

// serve is the main function of process 0 and of its descendants.
static _Noreturn void serve(void) {
  setsid();
  umask(0);
  int null = open("/dev/null", O_RDWR);
  for (int fd = 0; fd <= 2; fd++) dup2(null, fd);
  replies = fdopen(open_pipe(-1, O_RDWR), "w");

  // Each process that exits is reaped at once, even if its parent has gone before it.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  signal(SIGCHLD, SIG_IGN);
  struct sigaction on_fault = {.sa_sigaction = report_fault, .sa_flags = SA_SIGINFO};
  sigaction(SIGSEGV, &on_fault, NULL);
  sigaction(SIGBUS, &on_fault, NULL);

  char line[max_line];
  while (fgets(line, sizeof line, requests) != NULL) answer(line);
  _exit(1);
}

int main(int argc, char **argv) {
  pipes = argv[1];
  if (argc > 2 && start_process(0)) serve();

  replies = fdopen(open_pipe(-1, O_RDWR), "r");
  char line[max_line], *reply = NULL;
  size_t capacity = 0;
  while (fgets(line, sizeof line, stdin) != NULL) {
    char *request;
    long process = strtol(line, &request, 10);
    int to = open_pipe(process, O_WRONLY | O_NONBLOCK);
    struct pollfd ready = {.fd = fileno(replies), .events = POLLIN};
    if (to < 0 || write(to, request, strlen(request)) < 0 || poll(&ready, 1, reply_timeout_ms) != 1 ||
        getline(&reply, &capacity, replies) < 0) {
      printf("process %ld does not answer\n", process);
      return 1;
    }
    close(to);

    // A process has let go of its files and memory only when it is gone. Nothing here reaps process 0.
    int pid;
    if (sscanf(reply, "pid %d", &pid) == 1) {
      while (process != 0 && kill(pid, 0) == 0) usleep(1000);
      strcpy(reply, "\n");
    }
    fputs(reply, stdout);
  }
  return 0;
}
