"""An in-memory stand-in for `google.cloud.storage.Client`, as far as Beam uses one."""

import datetime
from types import SimpleNamespace


class FakeStorageClient:
    def __init__(self):
        self.objects = {}
        self.downloads = []  # The size of each.
        self._responses = []

    def bucket(self, name):
        return _Bucket(self, name)

    def list_blobs(self, bucket, prefix, **_):
        return bucket.list_blobs(prefix)

    def batch(self, **_):
        self._responses = []
        return self

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    def respond(self, found):
        self._responses.append(SimpleNamespace(status_code=200 if found else 404))


class _Bucket:
    def __init__(self, client, name):
        self.client, self.name = client, name

    def blob(self, name):
        return _Blob(self, name)

    def get_blob(self, name, **_):
        return self.blob(name) if name in self.client.objects else None

    def list_blobs(self, prefix, **_):
        return [self.blob(name) for name in sorted(self.client.objects) if name.startswith(prefix)]

    def delete_blob(self, name, **_):
        self.client.respond(self.client.objects.pop(name, None) is not None)

    def copy_blob(self, blob, bucket, name, **_):
        self.client.objects[name] = self.client.objects[blob.name]
        self.client.respond(True)


class _Blob:
    chunk_size = content_encoding = content_type = None
    updated = datetime.datetime(2020, 1, 1)

    def __init__(self, bucket, name):
        self.bucket, self.name, self._objects = bucket, name, bucket.client.objects

    @property
    def size(self):
        return len(self._objects[self.name])

    def reload(self, **_):
        pass

    def exists(self, **_):
        return self.name in self._objects

    def download_as_bytes(self, start, end, **_):
        data = self._objects[self.name][start : end + 1]
        self.bucket.client.downloads.append(len(data))
        return data

    def _initiate_resumable_upload(self, client, stream, *unused, chunk_size, **_):
        parts = []

        def transmit_next_chunk(transport, **_):
            parts.append(stream.read(chunk_size))
            if len(parts[-1]) < chunk_size:  # An object appears only with its last chunk.
                self._objects[self.name] = b"".join(parts)

        return SimpleNamespace(transmit_next_chunk=transmit_next_chunk), None
