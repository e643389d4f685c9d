import unittest
from concurrent.futures import ProcessPoolExecutor


def square(n):
    return n * n


class Squares(unittest.TestCase):
    def test_in_parallel(self):
        with ProcessPoolExecutor(2) as pool:
            self.assertEqual(list(pool.map(square, [2, 3])), [4, 9])
