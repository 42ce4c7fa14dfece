// Prints the CRC-32 of standard input. CRC_TABLE=1 takes the new route: a byte a step, not a bit.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint32_t shift_byte(uint32_t crc) {
  for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320u : 0);
  return crc;
}

int main(void) {
  const char *flag = getenv("CRC_TABLE");
  const int use_table = flag && !strcmp(flag, "1");
  uint32_t table[256], crc = ~0u;
  for (uint32_t byte = 0; byte < 256; ++byte) table[byte] = shift_byte(byte);

  unsigned char block[1 << 16];
  for (size_t size; (size = fread(block, 1, sizeof block, stdin));) {
    for (size_t i = 0; i < size; ++i) {
      crc = use_table ? table[(crc ^ block[i]) & 0xff] ^ crc >> 8 : shift_byte(crc ^ block[i]);
    }
  }
  printf("%08x\n", ~crc);
  return ferror(stdin);
}
