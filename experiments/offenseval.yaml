# "OffensEval 2023": zero-shot, label-embedding and fine-tuned models beside the shared tasks' winners.
# Add the paper's other models by their presets, such as `llama2: {model: llama2}` or `hateBERT: {model: hatebert}`.
output: runs/offenseval
recipe: plain
datasets:
  [olid_a, olid_b, olid_c, offenseval2020_en_a, offenseval2020_en_b, offenseval2020_en_c,
   offenseval2020_ar, offenseval2020_da, offenseval2020_el, offenseval2020_tr]
experiment:
  protocol: compare
  models:
    RoBERTa-base:
      model: FacebookAI/roberta-base
      train: [olid_a, olid_b, olid_c]
      test: &english [olid_a, olid_b, olid_c, offenseval2020_en_a, offenseval2020_en_b, offenseval2020_en_c]
    multilingual MiniLM:
      model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
      train: [olid_a, offenseval2020_ar, offenseval2020_da, offenseval2020_el, offenseval2020_tr]
    Flan-T5-large: {model: flan-t5, precision: bf16, test: *english}
    Flan-T5-small: {model: google/flan-t5-small, test: *english}
    SmolLM2-135M: {model: HuggingFaceTB/SmolLM2-135M-Instruct, test: *english}
    BERT-base: {model: google-bert/bert-base-uncased, test: *english}
