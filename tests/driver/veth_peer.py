"""The traffic of test_devices.py. Runs inside a namespace: veth_peer.py FUNCTION ARGUMENT..."""

import hashlib
import random
import socket
import sys

PORT = 7000
UDP_SEGMENT = 103


def open_socket(address, kind):
    connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
    connection.settimeout(60)
    return connection


def receive_stream(address):
    listener = open_socket(address, socket.SOCK_STREAM)
    listener.bind((address, PORT))
    listener.listen()
    print("ready", flush=True)
    print(hashlib.file_digest(listener.accept()[0].makefile("rb"), "sha256").hexdigest())


def send_stream(address, size):
    data = random.randbytes(int(size))
    with open_socket(address, socket.SOCK_STREAM) as connection:
        connection.connect((address, PORT))
        connection.sendall(data)
    print(hashlib.sha256(data).hexdigest())


def receive_datagrams(address, count):
    receiver = open_socket(address, socket.SOCK_DGRAM)
    receiver.bind((address, PORT))
    print("ready", flush=True)
    print(*(len(receiver.recv(65536)) for _ in range(int(count))))


def send_datagrams(address, size, segment):
    sender = open_socket(address, socket.SOCK_DGRAM)
    sender.setsockopt(socket.SOL_UDP, UDP_SEGMENT, int(segment))
    sender.sendto(random.randbytes(int(size)), (address, PORT))


def send_frames(device, count, *frames):
    sender = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    sender.bind((device, 0))
    for frame in frames * int(count):
        sender.send(bytes.fromhex(frame))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
