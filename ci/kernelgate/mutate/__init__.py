"""`kernelgate mutate`: would these tests notice a wrong kernel? suite.py has the steps."""
