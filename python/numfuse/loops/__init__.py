"""The loop IR: where and in what order each element is computed."""
