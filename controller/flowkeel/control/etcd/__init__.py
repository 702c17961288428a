"""The store in etcd, which several controllers share."""
