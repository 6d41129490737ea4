"""--cluster: working on the head of a `ray up` cluster from another machine, over ssh."""
