def read_back(code):
    return None
