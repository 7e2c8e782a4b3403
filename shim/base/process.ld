/* Gathers the PER_PROCESS variables in whole pages, so that a forked child can drop them at once. */
SECTIONS {
  .cuguard_process (NOLOAD) : ALIGN(4096) {
    HIDDEN(cuguard_process_start = .);
    *(.bss.cuguard_hot.*)
    *(.bss.cuguard_process.*)
    . = ALIGN(4096);
    HIDDEN(cuguard_process_end = .);
  }
} INSERT AFTER .bss;
