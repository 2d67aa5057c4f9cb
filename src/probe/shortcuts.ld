/* Puts all HOT_CODE on one page. */
SECTIONS { shortcut_code ALIGN(4096) : { *(shortcut_code) } } INSERT AFTER .text;
