// The rest of a core tile. The test is the locks and the DMA: at each lock operation it gets the
// operation and the memory on standard output, and answers with the memory to go on with.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "intrinsics.h"

extern "C" {
alignas(64) unsigned char data_memory[1 << 16];
int core_main();
}

static void receive_memory() {
  if (fread(data_memory, sizeof data_memory, 1, stdin) != 1) exit(0);
}

static void lock_operation(int32_t id, int32_t change) {
  const int32_t operation[] = {id, change};
  fwrite(operation, sizeof operation, 1, stdout);
  fwrite(data_memory, sizeof data_memory, 1, stdout);
  fflush(stdout);
  receive_memory();
}

void acquire_greater_equal(unsigned id, unsigned value) { lock_operation(id, -value); }
void release(unsigned id, int value) { lock_operation(id, value); }

int main() {
  alarm(60);  // a core that hangs must fail its test, not stall the suite
  receive_memory();
  return core_main();
}
