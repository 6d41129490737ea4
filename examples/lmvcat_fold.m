function fold = lmvcat_fold(data_file, folds_file)
% A fold's parts for a MATLAB or Octave script, and its scores saved in the right order.
%
% Copy this file beside the script.
%
%   fold = lmvcat_fold(data, folds);
%   model = fit(fold.train.X, fold.train.label);
%   fold.save(out, predict(model, fold.scored.X));
%
% The parts are train, validation and test, and scored is the last two in one. Each has rows, X,
% view_mask, label and label_mask. What is hidden is zeros, as are all test labels.
% fold.save also takes the validation scores and then the test scores, as two matrices.
  data = load(data_file);
  folds = load(folds_file);
  fold.train = part(data, folds, folds.folds_train_index{1});
  fold.validation = part(data, folds, folds.folds_validation_index{1});
  fold.test = part(data, folds, folds.folds_test_index{1});
  fold.scored = part(data, folds, [fold.validation.rows, fold.test.rows]);
  shape = size(data.label);
  counts = [numel(fold.validation.rows), numel(fold.test.rows)];
  scored_rows = fold.scored.rows;
  fold.save = @(out, varargin) save_scores(out, varargin, shape, counts, scored_rows);
end

function p = part(data, folds, rows)
  p.rows = double(rows);
  p.X = cellfun(@(view) view(rows, :), data.X, 'UniformOutput', false);
  p.view_mask = folds.folds_data{1}(rows, :);
  p.label = data.label(rows, :);
  p.label_mask = folds.folds_label{1}(rows, :);
end

function save_scores(out, blocks, shape, counts, rows)
  if numel(blocks) ~= 2
    counts = sum(counts);
  end
  if ~isequal(cellfun('size', blocks, 1), counts) || any(cellfun('size', blocks, 2) ~= shape(2))
    error('Give scores with %s rows and %d columns.', mat2str(counts), shape(2));
  end
  scores = nan(shape);
  scores(rows, :) = vertcat(blocks{:});
  save(fullfile(out, 'scores.mat'), 'scores', '-v7');
end
