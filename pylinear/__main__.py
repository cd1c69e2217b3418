from pylinear.cli import pylinear

if __name__ == "__main__":
    pylinear()
