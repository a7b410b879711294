"""The works that the methods may cite, by the words with which they do."""

_WORKS = {
    "Benjamini and Hochberg 1995": (
        "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and powerful approach to "
        "multiple testing. J R Stat Soc B 57:289–300. doi:10.1111/j.2517-6161.1995.tb02031.x"
    ),
    "Brunet et al. 2004": (
        "Brunet JP, Tamayo P, Golub TR, Mesirov JP (2004). Metagenes and molecular pattern discovery using matrix "
        "factorization. Proc Natl Acad Sci USA 101:4164–4169. doi:10.1073/pnas.0308531101"
    ),
    "Campbell and Yau 2017": (
        "Campbell KR, Yau C (2017). switchde: inference of switch-like differential expression along single-cell "
        "trajectories. Bioinformatics 33:1241–1242. doi:10.1093/bioinformatics/btw798"
    ),
    "Finak et al. 2015": (
        "Finak G, McDavid A, Yajima M, et al. (2015). MAST: a flexible statistical framework for assessing "
        "transcriptional changes and characterizing heterogeneity in single-cell RNA sequencing data. Genome Biol "
        "16:278. doi:10.1186/s13059-015-0844-5"
    ),
    "Haghverdi et al. 2018": (
        "Haghverdi L, Lun ATL, Morgan MD, Marioni JC (2018). Batch effects in single-cell RNA-sequencing data are "
        "corrected by matching mutual nearest neighbors. Nat Biotechnol 36:421–427. doi:10.1038/nbt.4091"
    ),
    "Hou et al. 2023": (
        "Hou W, Ji Z, Chen Z, et al. (2023). A statistical framework for differential pseudotime analysis with "
        "multiple single-cell RNA-seq samples. Nat Commun 14:7286. doi:10.1038/s41467-023-42841-y"
    ),
    "Juliá et al. 2015": (
        "Juliá M, Telenti A, Rausell A (2015). Sincell: an R/Bioconductor package for statistical assessment of "
        "cell-state hierarchies from single-cell RNA-seq. Bioinformatics 31:3380–3382. "
        "doi:10.1093/bioinformatics/btv368"
    ),
    "Kharchenko et al. 2014": (
        "Kharchenko PV, Silberstein L, Scadden DT (2014). Bayesian approach to single-cell differential expression "
        "analysis. Nat Methods 11:740–742. doi:10.1038/nmeth.2967"
    ),
    "Lange et al. 2022": (
        "Lange M, Bergen V, Klein M, et al. (2022). CellRank for directed single-cell fate mapping. Nat Methods "
        "19:159–170. doi:10.1038/s41592-021-01346-6"
    ),
    "Love et al. 2014": (
        "Love MI, Huber W, Anders S (2014). Moderated estimation of fold change and dispersion for RNA-seq data with "
        "DESeq2. Genome Biol 15:550. doi:10.1186/s13059-014-0550-8"
    ),
    "McDavid et al. 2013": (
        "McDavid A, Finak G, Chattopadyay PK, et al. (2013). Data exploration, quality control and testing in "
        "single-cell qPCR-based gene expression experiments. Bioinformatics 29:461–467. "
        "doi:10.1093/bioinformatics/bts714"
    ),
    "Robinson and Oshlack 2010": (
        "Robinson MD, Oshlack A (2010). A scaling normalization method for differential expression analysis of "
        "RNA-seq data. Genome Biol 11:R25. doi:10.1186/gb-2010-11-3-r25"
    ),
    "Setty et al. 2019": (
        "Setty M, Kiseliovas V, Levine J, et al. (2019). Characterization of cell fate probabilities in single-cell "
        "data with Palantir. Nat Biotechnol 37:451–460. doi:10.1038/s41587-019-0068-4"
    ),
    "Smyth 2004": (
        "Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential expression in "
        "microarray experiments. Stat Appl Genet Mol Biol 3:Article 3. doi:10.2202/1544-6115.1027"
    ),
    "Street et al. 2018": (
        "Street K, Risso D, Fletcher RB, et al. (2018). Slingshot: cell lineage and pseudotime inference for "
        "single-cell transcriptomics. BMC Genomics 19:477. doi:10.1186/s12864-018-4772-0"
    ),
    "Tirosh et al. 2016": (
        "Tirosh I, Izar B, Prakadan SM, et al. (2016). Dissecting the multicellular ecosystem of metastatic melanoma "
        "by single-cell RNA-seq. Science 352:189–196. doi:10.1126/science.aad0501"
    ),
    "Traag et al. 2019": (
        "Traag VA, Waltman L, van Eck NJ (2019). From Louvain to Leiden: guaranteeing well-connected communities. "
        "Sci Rep 9:5233. doi:10.1038/s41598-019-41695-z"
    ),
    "Trapnell et al. 2014": (
        "Trapnell C, et al. (2014). The dynamics and regulators of cell fate decisions are revealed by pseudotemporal "
        "ordering of single cells. Nat Biotechnol 32:381–386. doi:10.1038/nbt.2859"
    ),
    "Van den Berge et al. 2020": (
        "Van den Berge K, Roux de Bézieux H, Street K, et al. (2020). Trajectory-based differential expression "
        "analysis for single-cell sequencing data. Nat Commun 11:1201. doi:10.1038/s41467-020-14766-3"
    ),
    "Wolf et al. 2018": (
        "Wolf FA, Angerer P, Theis FJ (2018). SCANPY: large-scale single-cell gene expression data analysis. Genome "
        "Biol 19:15. doi:10.1186/s13059-017-1382-0"
    ),
    "Wolock et al. 2019": (
        "Wolock SL, Lopez R, Klein AM (2019). Scrublet: computational identification of cell doublets in single-cell "
        "transcriptomic data. Cell Syst 8:281–291.e9. doi:10.1016/j.cels.2018.11.005"
    ),
    "Wu and Smyth 2012": (
        "Wu D, Smyth GK (2012). Camera: a competitive gene set test accounting for inter-gene correlation. Nucleic "
        "Acids Res 40:e133. doi:10.1093/nar/gks461"
    ),
}


def references(text: str) -> list[str]:
    """Return the works that `text` cites."""
    return [work for citation, work in _WORKS.items() if citation in text]
