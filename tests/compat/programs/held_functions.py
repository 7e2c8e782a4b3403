"""held_functions.py LIBRARY FUNCTION: calls it, and lists the driver functions that it then holds.

A function that the shim replaced is not in the list, because its address is the shim's.
"""

import ctypes
import re
import subprocess
import sys


class Symbol(ctypes.Structure):
    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
    )


def symbol_at(address):
    symbol = Symbol()
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), ctypes.byref(symbol))
    return symbol


def base_of(library):
    return ctypes.c_size_t.from_address(library._handle).value  # link_map.l_addr


path, function = sys.argv[1:]
driver = base_of(ctypes.CDLL("libcuda.so.1"))
library = ctypes.CDLL(path)
library[function](ctypes.create_string_buffer(1024), ctypes.c_size_t(1), None)
segments = subprocess.check_output(["readelf", "-lW", path], text=True)
for start, size in re.findall(r"LOAD +\w+ (\w+) \w+ \w+ (\w+) RW", segments):
    words = ctypes.c_size_t * (int(size, 16) // 8)
    for word in set(words.from_address((base_of(library) + int(start, 16)) & ~7)):
        if driver < word < driver + (1 << 20):
            symbol = symbol_at(word)
            if symbol.base == driver and symbol.address == word:
                print(symbol.name.decode())
