/* One script for every core: buffers and locks come from the parameter block. */

ENTRY(__start)

/* A core sees its own memory here. The stack grows upwards from the parameter block's end. */
data_memory = 0x70000;
_sp_start_value_DM_stack = data_memory + 128;

/* Peano's start-up code calls one or the other, depending on its age. */
PROVIDE(main = core_main);
PROVIDE(_main = core_main);

SECTIONS
{
  /* A core starts at address 0. */
  .text 0 : { *crt0.o(.text*) *(.text*) }

  /* There is no room for static data. It is collected so that the loader can refuse it. */
  .data data_memory : { *(.data*) *(.rodata*) *(.bss*) }

  /DISCARD/ : { *(.eh_frame*) }
}
