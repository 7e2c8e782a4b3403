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
# The segments hold hundreds of megabytes of kernels, so only words near the driver are looked at.
nearby = [(address >> 24).to_bytes(5, "little") for address in (driver, driver + (1 << 20))]
for start, size in re.findall(r"LOAD +\w+ (\w+) \w+ \w+ (\w+) RW", segments):
    data = ctypes.string_at(base_of(library) + int(start, 16), int(size, 16))
    for upper_bytes in set(nearby):
        for match in re.finditer(re.escape(upper_bytes), data):
            word = int.from_bytes(data[match.start() - 3 : match.end()], "little")
            symbol = symbol_at(word)
            if symbol.base == driver and symbol.address == word:
                print(symbol.name.decode())
