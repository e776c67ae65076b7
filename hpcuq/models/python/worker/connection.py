"""Messages between the job and a worker."""

import socket
import struct

MESSAGE_LENGTH = struct.Struct("Q")
RECEIVE_BYTES = 1 << 16  # larger buffers come from `mmap`, which costs more than a short message


class Connection:
    """Length-prefixed messages on a socket. Unlike `multiprocessing`'s, it reads many messages in one system call."""

    def __init__(self, stream: socket.socket) -> None:
        stream.setblocking(True)  # whatever `socket.setdefaulttimeout` says
        self.stream = stream
        self._buffer = bytearray()

    def send_message(self, message: bytes) -> None:
        self.stream.sendall(MESSAGE_LENGTH.pack(len(message)) + message, socket.MSG_NOSIGNAL)

    def fill_buffer(self) -> None:
        """Read what has arrived, or wait for something. Raises `EOFError` if the other end is closed."""
        content = self.stream.recv(RECEIVE_BYTES)
        if not content:
            raise EOFError
        self._buffer += content

    def pop_message(self) -> bytearray | None:
        """Return the next message if it is completely in the buffer."""
        if len(self._buffer) < MESSAGE_LENGTH.size:
            return None
        end = MESSAGE_LENGTH.size + MESSAGE_LENGTH.unpack_from(self._buffer)[0]
        if len(self._buffer) < end:
            return None
        message = self._buffer[MESSAGE_LENGTH.size : end]
        del self._buffer[:end]
        return message

    def receive_message(self) -> bytearray:
        while (message := self.pop_message()) is None:
            self.fill_buffer()
        return message
