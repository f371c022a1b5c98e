"""Compression of arrays: PCA, sparse coding, quantisation, and tables built from them."""

from compress.principal import pca as pca
from compress.principal import principal_axes as principal_axes
from compress.quantisation import Quantised as Quantised
from compress.quantisation import pack as pack
from compress.quantisation import quantise as quantise
from compress.quantisation import round_to_codes as round_to_codes
from compress.quantisation import to_half as to_half
from compress.quantisation import unpack as unpack
from compress.quantisation import words_needed as words_needed
from compress.sparse import first_largest as first_largest
from compress.sparse import omp as omp
from compress.sparse import sample_dictionary as sample_dictionary
from compress.tables import DenseTable as DenseTable
from compress.tables import PcaTable as PcaTable
from compress.tables import SparseTable as SparseTable
from compress.tables import Table as Table
from compress.tables import mix as mix
from compress.tables import take as take
from compress.tables import weigh as weigh
