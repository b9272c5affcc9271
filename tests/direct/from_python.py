"""Drives a write through the exported calls of libdverbs, with nothing but ctypes.

usage: from_python.py LIBDVERBS
"""
import ctypes as c
import sys
import time

verbs = c.CDLL("libibverbs.so.1")
dverbs = c.CDLL(sys.argv[1])
LOCAL_AND_REMOTE_WRITE = 3


class Buf(c.Structure):
    _fields_ = [("addr", c.c_uint64), ("len", c.c_uint32), ("lkey", c.c_uint32)]


class Remote(c.Structure):
    _fields_ = [("addr", c.c_uint64), ("rkey", c.c_uint32)]


class Completion(c.Structure):
    _fields_ = [("id", c.c_uint64), ("qpn", c.c_uint32), ("kind", c.c_uint8),
                ("flags", c.c_uint8), ("status", c.c_uint8), ("vendor", c.c_uint8),
                ("len", c.c_uint32), ("imm", c.c_uint32), ("source", c.c_uint32 * 2)]


class QueuesAttr(c.Structure):
    _fields_ = [("transport", c.c_uint32), ("flags", c.c_uint32), ("send_depth", c.c_uint32),
                ("recv_depth", c.c_uint32), ("rest", c.c_uint64 * 8)]


class Mr(c.Structure):
    _fields_ = [("head", c.c_uint64 * 4), ("handle", c.c_uint32), ("lkey", c.c_uint32),
                ("rkey", c.c_uint32)]


def create(function, *arguments):
    function.restype = c.c_void_p
    pointer = c.c_void_p(function(*arguments))
    assert pointer, function.__name__
    return pointer


def call(name, *arguments):
    assert getattr(dverbs, name)(*arguments) == 0, dverbs.dv_last_error()


def opaque(name):
    words = dverbs.dv_struct_size(name) // 8
    assert words, name
    return (c.c_uint64 * words)()


def wait(cq):
    done = Completion()
    for _ in range(60000):
        if dverbs.dv_cq_poll(cq, c.byref(done), 1) == 1:
            assert done.status == 0
            return done
        time.sleep(0.001)
    raise TimeoutError("no completion")


def main():
    dverbs.dv_last_error.restype = c.c_char_p
    dverbs.dv_struct_size.restype = c.c_size_t
    device = c.c_void_p.from_address(create(verbs.ibv_get_device_list, None).value)
    pd = create(verbs.ibv_alloc_pd, create(verbs.ibv_open_device, device))
    text = c.create_string_buffer(b"written by the NIC", 64)
    mr = Mr.from_address(
        create(verbs.ibv_reg_mr, pd, text, c.c_size_t(64), LOCAL_AND_REMOTE_WRITE).value)

    queues, peer = opaque(b"dv_queues"), opaque(b"dv_peer")
    members, offset = [], 0
    for name in (b"dv_sq", b"dv_rq", b"dv_cq", b"dv_address"):
        members.append(c.byref(queues, offset))
        offset += dverbs.dv_struct_size(name)
    sq, rq, cq, address = members
    call("dv_queues_create", queues, pd, c.byref(QueuesAttr(send_depth=8, recv_depth=8)))
    call("dv_peer_open", peer, queues, address)
    call("dv_rq_recv", rq, Buf(), c.c_uint64(7))
    dverbs.dv_rq_ring(rq)
    call("dv_sq_write_imm", sq, peer, Buf(c.addressof(text), 32, mr.lkey),
         Remote(c.addressof(text) + 32, mr.rkey), 0xbeef, c.c_uint64(1 << 40), 0)
    dverbs.dv_sq_ring(sq)
    written, sent = sorted((wait(cq), wait(cq)), key=lambda done: done.id)
    assert (sent.id, written.id, written.imm, written.len) == (1 << 40, 7, 0xbeef, 32)
    assert text.raw[32:] == text.raw[:32]
    call("dv_queues_destroy", queues)
    dverbs.dv_peer_close(peer)


main()
